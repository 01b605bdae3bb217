//! An ONNX file as a tree of graphs, nodes and attributes. The numbers are those of the fields in `onnx.proto`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::tensors;
use super::wire::{entry, field, fields, integer, integers, text};
use crate::budget::Reservation;
use crate::error::{ErrorKind, Result, ensure, error};
use crate::info::TensorInfo;
use crate::ops::AdvanceGenerator;
use crate::tensor::{Arena, MAX_AXES, Tensor};

/// Bounds the reader's recursion. The importer has a limit of its own, which is a setting.
pub(super) const MAX_DEPTH: usize = 64;
/// A name is in a list and in some tables, for the model or while it is sorted.
const BYTES_PER_NAME: usize = 3 * size_of::<TensorInfo>() + 256;
const NAME_COPIES: usize = 4;
/// With a shape, of which the model has copies too.
const BYTES_PER_TENSOR: usize = 512 + NAME_COPIES * MAX_AXES * size_of::<Option<usize>>();

#[derive(Default)]
pub(super) struct File {
    pub graph: Body,
    /// The version of ONNX's own operators.
    pub opset: Option<i64>,
    /// By [`Node::operator`].
    pub functions: HashMap<String, Function>,
    pub properties: BTreeMap<String, String>,
    /// The first state of each node that draws random numbers.
    pub generators: Vec<Tensor>,
}

#[derive(Default)]
pub(super) struct Function {
    pub body: Body,
    pub opset: Option<i64>,
    pub defaults: Vec<(String, Arc<Attribute>)>,
}

#[derive(Default)]
pub(super) struct Body {
    /// Each comes after the nodes that it reads.
    pub nodes: Vec<Arc<Node>>,
    /// One that cannot be read is an error only if it is needed.
    pub constants: Vec<(String, Result<Tensor>)>,
    pub inputs: Vec<TensorInfo>,
    pub outputs: Vec<TensorInfo>,
    /// What the file says of other tensors.
    pub inner: Vec<TensorInfo>,
    /// The names that it reads from the graphs around it.
    pub captures: BTreeSet<String>,
}

#[derive(Clone, Default)]
pub(super) struct Node {
    pub name: String,
    /// With its domain, unless that is ONNX's own: `Conv`, or `com.microsoft.Gelu`.
    pub operator: String,
    /// An empty name stands for one that is left out.
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub attributes: Vec<(String, Arc<Attribute>)>,
    /// Its position in [`File::generators`].
    pub generator: Option<usize>,
}

/// A single value is a list of one.
#[derive(Default)]
pub(super) struct Attribute {
    pub integers: Vec<i64>,
    pub floats: Vec<f32>,
    pub texts: Vec<String>,
    pub tensor: Option<Result<Tensor>>,
    pub body: Option<Box<Body>>,
    /// Within a function, the caller's attribute that it stands for.
    pub reference: Option<String>,
}

impl Node {
    pub fn attribute(&self, name: &str) -> Option<&Arc<Attribute>> {
        self.attributes.iter().find(|(own, _)| own == name).map(|(_, value)| value)
    }

    pub fn bodies(&self) -> impl Iterator<Item = &Body> {
        self.attributes.iter().filter_map(|(_, value)| value.body.as_deref())
    }

    fn reads(&self) -> impl Iterator<Item = &String> {
        self.inputs.iter().chain(self.bodies().flat_map(|body| &body.captures)).filter(|name| !name.is_empty())
    }
}

impl File {
    pub fn read(bytes: &[u8], external: &BTreeMap<String, Vec<u8>>, arena: &Arena) -> Result<(Self, Reservation)> {
        let mut reader = Reader { arena, external, memory: arena.reserve(0)?, generators: Vec::new(), depth: 0 };
        let (mut file, graph) = (Self::default(), field(bytes, 7)?);
        file.graph =
            reader.graph(graph.ok_or_else(|| error!("the file is invalid as an ONNX model: it has no graph"))?)?;
        for field in fields(bytes) {
            match field? {
                (8, bytes) => file.opset = opset(bytes)?.or(file.opset),
                (14, bytes) => {
                    reader.memory.grow(BYTES_PER_NAME + bytes.len())?;
                    file.properties.extend(entry(bytes).ok().map(|(key, value)| (key.into(), value.into())));
                }
                (25, bytes) => file.functions.extend([reader.function(bytes)?]),
                _ => {}
            }
        }
        ensure!(self::field(bytes, 8)?.is_some(), "the ONNX file is truncated or corrupt: it names no opset");
        if let Some(name) = file.graph.captures.first() {
            return Err(error!("the graph is corrupt: nothing gives the tensor {name:?}"));
        }
        Ok((Self { generators: reader.generators, ..file }, reader.memory))
    }
}

/// The version, if the domain is ONNX's own.
fn opset(bytes: &[u8]) -> Result<Option<i64>> {
    let is_own = matches!(field(bytes, 1)?, None | Some(b"" | b"ai.onnx"));
    field(bytes, 2)?.filter(|_| is_own).map(integer).transpose()
}

struct Reader<'a> {
    arena: &'a Arena,
    external: &'a BTreeMap<String, Vec<u8>>,
    memory: Reservation,
    generators: Vec<Tensor>,
    depth: usize,
}

impl Reader<'_> {
    fn name(&mut self, bytes: &[u8]) -> Result<String> {
        self.memory.grow(BYTES_PER_NAME + NAME_COPIES * bytes.len())?;
        text(bytes).map(Into::into)
    }

    /// From the fields with the domain, the name and the overload.
    fn operator(&mut self, bytes: &[u8], numbers: [u64; 3]) -> Result<String> {
        const MAX_LEN: usize = 1024;
        let [domain, name, overload] = numbers.map(|number| text(field(bytes, number)?.unwrap_or_default()));
        let parts = [Some(domain?).filter(|&domain| domain != "ai.onnx").unwrap_or_default(), name?, overload?];
        let len: usize = parts.iter().map(|part| part.len()).sum();
        ensure!(len <= MAX_LEN, "an operator has a name of {len} bytes");
        self.name(parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(".").as_bytes())
    }

    fn graph(&mut self, bytes: &[u8]) -> Result<Body> {
        ensure!(self.depth < MAX_DEPTH, Limit, "graphs are nested more than {MAX_DEPTH} deep");
        self.memory.grow(size_of::<Body>() + 4 * BYTES_PER_TENSOR)?;
        self.depth += 1;
        let mut body = Body::default();
        for field in fields(bytes) {
            match field? {
                (1, bytes) => body.nodes.push(self.node(bytes)?),
                (5, bytes) => body.constants.push((self.name(tensors::name(bytes)?.as_bytes())?, self.tensor(bytes)?)),
                (11, bytes) => body.inputs.push(self.declaration(bytes)?),
                (12, bytes) => body.outputs.push(self.declaration(bytes)?),
                (13, bytes) => body.inner.push(self.declaration(bytes)?),
                (15, bytes) => {
                    let name = self.name(tensors::name(self::field(bytes, 1)?.unwrap_or_default())?.as_bytes())?;
                    body.constants.push((name, Err(error!(Unsupported, "sparse constants"))));
                }
                _ => {}
            }
        }
        self.depth -= 1;
        self.sorted(body)
    }

    fn function(&mut self, bytes: &[u8]) -> Result<(String, Function)> {
        self.memory.grow(3 * size_of::<Function>() + 4 * BYTES_PER_TENSOR)?;
        let Function { mut body, opset: mut version, mut defaults } = Function::default();
        let named = |name| TensorInfo { name, dtype: None, shape: None, quantization: None };
        for field in fields(bytes) {
            match field? {
                (4, bytes) => body.inputs.push(named(self.name(bytes)?)),
                (5, bytes) => body.outputs.push(named(self.name(bytes)?)),
                (7, bytes) => body.nodes.push(self.node(bytes)?),
                (9, bytes) => version = opset(bytes)?.or(version),
                (11, bytes) => self.add_attribute(&mut defaults, bytes)?,
                _ => {}
            }
        }
        Ok((self.operator(bytes, [10, 1, 13])?, Function { body: self.sorted(body)?, opset: version, defaults }))
    }

    fn node(&mut self, bytes: &[u8]) -> Result<Arc<Node>> {
        self.memory.grow(4 * size_of::<Node>())?;
        let mut node = Node { operator: self.operator(bytes, [7, 4, 8])?, ..Node::default() };
        for field in fields(bytes) {
            match field? {
                (1, bytes) => node.inputs.push(self.name(bytes)?),
                (2, bytes) => node.outputs.push(self.name(bytes)?),
                (3, bytes) => node.name = self.name(bytes)?,
                (5, bytes) => self.add_attribute(&mut node.attributes, bytes)?,
                _ => {}
            }
        }
        if node.operator.starts_with("Random") || node.operator == "Bernoulli" {
            self.memory.grow(BYTES_PER_TENSOR)?;
            let seed = node.attribute("seed").and_then(|seed| seed.floats.first().copied());
            node.generator = Some(self.generators.len());
            self.generators.push(AdvanceGenerator::start(seed.map_or([0; 2], |seed| [seed.to_bits().into(), 1])));
        }
        Ok(Arc::new(node))
    }

    fn add_attribute(&mut self, attributes: &mut Vec<(String, Arc<Attribute>)>, bytes: &[u8]) -> Result<()> {
        /// They are searched one by one.
        const MAX_ATTRIBUTES: usize = 256;
        ensure!(attributes.len() < MAX_ATTRIBUTES, Limit, "a node has more than {MAX_ATTRIBUTES} attributes");
        self.memory.grow(2 * size_of::<Attribute>())?;
        let (mut name, mut value, mut kind) = (String::new(), Attribute::default(), 0);
        for field in fields(bytes) {
            match field? {
                (1, bytes) => name = self.name(bytes)?,
                (2 | 7, bytes) => {
                    self.memory.grow(3 * bytes.len())?;
                    value.floats.extend(bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes));
                }
                (3 | 8, bytes) => {
                    self.memory.grow(3 * size_of::<i64>() * bytes.len())?;
                    integers(bytes).try_for_each(|number| number.map(|number| value.integers.push(number)))?;
                }
                (4 | 9, bytes) => value.texts.push(self.name(text(bytes).unwrap_or("(not UTF-8)").as_bytes())?),
                (5, bytes) => value.tensor = Some(self.tensor(bytes)?),
                (6, bytes) => value.body = Some(Box::new(self.graph(bytes)?)),
                (20, bytes) => kind = integer(bytes)?,
                (21, bytes) => value.reference = Some(self.name(bytes)?).filter(|name| !name.is_empty()),
                _ => {}
            }
        }
        // Some writers leave a zero out.
        match kind {
            1 => value.floats.resize(1, 0.0),
            2 => value.integers.resize(1, 0),
            _ => {}
        }
        attributes.push((name, Arc::new(value)));
        Ok(())
    }

    /// The outer error is for what makes the whole file unusable.
    fn tensor(&mut self, bytes: &[u8]) -> Result<Result<Tensor>> {
        self.memory.grow(BYTES_PER_TENSOR)?;
        match tensors::read(bytes, self.external, self.arena) {
            Err(error) if matches!(error.kind(), ErrorKind::Limit | ErrorKind::BadModel) => Err(error),
            tensor => Ok(tensor),
        }
    }

    fn declaration(&mut self, bytes: &[u8]) -> Result<TensorInfo> {
        self.memory.grow(BYTES_PER_TENSOR)?;
        let name = self.name(field(bytes, 1)?.unwrap_or_default())?;
        ensure!(!name.is_empty(), "the graph is corrupt: it declares a tensor without a name");
        let tensor = field(field(bytes, 2)?.unwrap_or_default(), 1)?.unwrap_or_default();
        let dtype = tensors::dtype(field(tensor, 1)?.map_or(Ok(0), integer)?).ok();
        let length = |axis: Result<(u64, &[u8])>| Ok(usize::try_from(field(axis?.1, 1)?.map_or(Ok(-1), integer)?).ok());
        let shape =
            field(tensor, 2)?.map(|shape| fields(shape).take(MAX_AXES + 1).map(length).collect::<Result<Vec<_>>>());
        Ok(TensorInfo {
            name,
            dtype,
            shape: shape.transpose()?.filter(|shape| shape.len() <= MAX_AXES),
            quantization: None,
        })
    }

    /// Notes what a graph captures, and orders its nodes, which not every tool does. A sound order is kept.
    fn sorted(&mut self, mut body: Body) -> Result<Body> {
        let given = body.inputs.iter().map(|input| &input.name).chain(body.constants.iter().map(|(name, _)| name));
        let mut producers: HashMap<&String, Option<usize>> = given.map(|name| (name, None)).collect();
        for (at, node) in body.nodes.iter().enumerate() {
            for name in node.outputs.iter().filter(|name| !name.is_empty()) {
                ensure!(
                    producers.insert(name, Some(at)).is_none(),
                    "the graph is corrupt: two tensors are named {name:?}"
                );
            }
        }
        let (mut captures, mut order) = (BTreeSet::new(), Vec::with_capacity(body.nodes.len()));
        captures.extend(body.outputs.iter().map(|output| &output.name).filter(|name| !producers.contains_key(name)));
        // `Some(false)` while a node waits for those that it reads.
        let (mut is_placed, mut path) = (vec![None; body.nodes.len()], Vec::new());
        for first in 0..body.nodes.len() {
            if is_placed[first].is_none() {
                is_placed[first] = Some(false);
                path.push((first, body.nodes[first].reads()));
            }
            while let Some((at, reads)) = path.last_mut() {
                let Some(name) = reads.next() else {
                    is_placed[*at] = Some(true);
                    order.push(body.nodes[*at].clone());
                    path.pop();
                    continue;
                };
                match producers.get(name) {
                    None => drop(captures.insert(name)),
                    Some(&Some(producer)) if is_placed[producer] != Some(true) => {
                        ensure!(is_placed[producer].is_none(), "the graph is corrupt: {name:?} depends on itself");
                        is_placed[producer] = Some(false);
                        path.push((producer, body.nodes[producer].reads()));
                    }
                    Some(_) => {}
                }
            }
        }
        drop(path);
        let captures = captures.into_iter().map(|name| self.name(name.as_bytes())).collect::<Result<_>>()?;
        (body.captures, body.nodes) = (captures, order);
        Ok(body)
    }
}
