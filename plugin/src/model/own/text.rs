//! Tokenizers, and the way from a text to a model's inputs. `docs/text.md` describes these functions.

use wasmedge_tract_engine::{Budget, DType, Metadata, PackedTokenizer, Reservation, Session};
use wasmedge_tract_text::{self as text, Allowance, Encoding, Tokenizer};

use super::values::RealValues;
use crate::error::{Error, Result, error};
use crate::function::Call;
use crate::memory::{Array, Pointer, Reply, Span};
use crate::model::shape::written;
use crate::record::Record;
use crate::settings::settings;
use crate::vm::Vm;

pub struct GuestTokenizer {
    tokenizer: Tokenizer,
    _memory: Reservation,
}

/// What one call may spend on text: the VM's memory, and the time of a run.
pub fn allowance(budget: &Budget) -> Result<Allowance<'static>> {
    let mut held = budget.reserve(0)?;
    let reserve = move |bytes| held.grow(bytes).map_err(|error| text::Error::Limit(Error::from(error).message));
    Ok(Allowance::new(settings().engine.limits.run_time, reserve))
}

fn open(vm: &mut Vm, read: impl FnOnce(&Allowance) -> text::Result<Tokenizer>) -> Result<u32> {
    vm.tokenizers.check_room()?;
    let allowance = allowance(&vm.budget)?;
    let (tokenizer, kept) = (read(&allowance)?, allowance.kept());
    drop(allowance);
    vm.tokenizers.insert(GuestTokenizer { tokenizer, _memory: vm.budget.reserve(kept)? })
}

pub fn create(Call { memory, vm }: &mut Call, file: Span, out: Pointer) -> Result<()> {
    memory.check_u32(out)?;
    let file = memory.bytes(file)?;
    memory.write_u32(out, open(vm, |allowance| Tokenizer::read(file, allowance))?)
}

pub fn of_model(Call { memory, vm }: &mut Call, session: u32, out: Pointer) -> Result<()> {
    memory.check_u32(out)?;
    let session = &*vm.session(session)?;
    let PackedTokenizer { file, delimiter } = Metadata::of_entry(session.model(), session.entry())?
        .tokenizer()?
        .ok_or_else(|| error!(InvalidArgument, "the model's metadata packs no tokenizer: open one from a file"))?;
    let _file = vm.budget.reserve(file.len())?;
    let handle = open(vm, |allowance| match delimiter {
        Some(delimiter) => Tokenizer::read_words(&file, &delimiter, allowance),
        None => Tokenizer::read(&file, allowance),
    })?;
    memory.write_u32(out, handle)
}

pub fn delete(call: &mut Call, tokenizer: u32) -> Result<()> {
    call.vm.tokenizers.remove(tokenizer).map(drop)
}

pub fn encode(Call { memory, vm }: &mut Call, tokenizer: u32, text: Span, reply: Reply) -> Result<()> {
    let allowance = allowance(&vm.budget)?;
    let ids = vm.tokenizers.get_mut(tokenizer)?.tokenizer.encode(memory.text(text)?, &allowance)?;
    memory.reply(reply, Record::default().list(ids, Record::u32).bytes())
}

pub fn decode(Call { memory, vm }: &mut Call, tokenizer: u32, ids: Array<1>, reply: Reply) -> Result<()> {
    let (allowance, ids) = (allowance(&vm.budget)?, memory.records(ids)?);
    allowance.take(ids.len() * size_of::<u32>())?;
    let ids: Vec<u32> = ids.map(|[id]| id).collect();
    let text = vm.tokenizers.get_mut(tokenizer)?.tokenizer.decode(&ids, &allowance)?;
    memory.reply(reply, Record::default().text(&text).bytes())
}

pub fn id(Call { memory, vm }: &mut Call, tokenizer: u32, token: Span, out: Pointer) -> Result<()> {
    let id = vm.tokenizers.get_mut(tokenizer)?.tokenizer.id(memory.name(token)?);
    memory.write_u32(out, id.unwrap_or(u32::MAX))
}

pub fn feed(Call { memory, vm }: &mut Call, session: u32, tokenizer: u32, texts: Array<2>, out: Pointer) -> Result<()> {
    memory.bytes(out.span(2 * size_of::<u32>())?)?;
    let mut texts = memory.records(texts)?.map(|[start, len]| memory.text(Span { start, len }));
    let (count, first, second) = (texts.len(), texts.next().transpose()?, texts.next().transpose()?);
    let Some(first) = first.filter(|_| count <= 2) else {
        return Err(error!(InvalidArgument, "a model takes one text or a pair, not {count}"));
    };
    drop(texts);
    let (allowance, session) = (allowance(&vm.budget)?, vm.sessions.get_mut(session)?.idle()?);
    let (inputs, len) = text_inputs(session)?;
    let encoding = vm.tokenizers.get_mut(tokenizer)?.tokenizer.encode_input(first, second, len, &allowance)?;
    allowance.take(2 * encoding.ids.len() * size_of::<i64>())?;
    inputs.iter().try_for_each(|input| input.feed(session, &encoding))?;
    memory.write(out, Record::default().u32(encoding.used.start as u32).u32(encoding.used.len() as u32).bytes())
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Role {
    Tokens,
    Mask,
    Segments,
    Positions,
}

impl Role {
    /// By the names that Hugging Face, TensorFlow Hub and Model Maker give.
    fn named(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        let words = [
            ("mask", Self::Mask),
            ("segment", Self::Segments),
            ("type_id", Self::Segments),
            ("position", Self::Positions),
        ];
        let mut words = words.into_iter().chain(["ids", "token", "text"].map(|word| (word, Self::Tokens)));
        words.find(|(word, _)| name.contains(word)).map(|(_, role)| role)
    }
}

struct TextInput {
    name: String,
    role: Role,
    dtype: DType,
    has_batch: bool,
}

/// The inputs that a text fills, and their length if it is fixed.
fn text_inputs(session: &Session) -> Result<(Vec<TextInput>, Option<usize>)> {
    let (model, entry) = (session.model(), session.entry());
    let metadata = Metadata::of_entry(model, entry)?;
    let signatures =
        model.signatures().iter().filter(|signature| session.signature().is_none_or(|key| key == signature.key));
    let aliases: std::collections::HashMap<_, _> =
        signatures.flat_map(|signature| &signature.inputs).map(|(alias, tensor)| (tensor, &**alias)).collect();
    let (mut inputs, mut len) = (Vec::new(), None);
    for (index, info) in entry.inputs().iter().enumerate() {
        let names = [metadata.input_name(index)?, aliases.get(&info.name).copied(), Some(&info.name)];
        let role = names.into_iter().flatten().find_map(Role::named);
        let Some(role) = role.or((entry.inputs().len() == 1).then_some(Role::Tokens)) else { continue };
        let (name, shape) = (&info.name, entry.open_shape(index).or(info.shape.as_deref()).unwrap_or(&[None; 2]));
        let (Some(dtype @ (DType::I32 | DType::I64 | DType::F32 | DType::Bool)), [size] | [None | Some(1), size]) =
            (info.dtype, shape)
        else {
            let takes = info.dtype.map_or("?".to_owned(), |dtype| dtype.to_string()) + &written(shape);
            return Err(error!(
                WrongType,
                "input {name:?} takes {takes}, but a text is one row of int32, int64 or float32"
            ));
        };
        len = len.or(*size);
        inputs.push(TextInput { name: name.clone(), role, dtype, has_batch: shape.len() == 2 });
    }
    if inputs.iter().filter(|input| input.role == Role::Tokens).count() != 1 {
        let names: Vec<_> = entry.inputs().iter().take(16).map(|input| &input.name).collect();
        return Err(error!(
            UnknownTensor,
            "the names {names:?} do not tell which input takes the tokens: export them as input_ids and attention_mask"
        ));
    }
    Ok((inputs, len))
}

impl TextInput {
    fn feed(&self, session: &mut Session, Encoding { ids, segments, used }: &Encoding) -> Result<()> {
        let mut bytes = Vec::with_capacity(ids.len() * self.dtype.size());
        for (at, (&id, &segment)) in ids.iter().zip(segments).enumerate() {
            let value = match self.role {
                Role::Tokens => id,
                Role::Mask => used.contains(&at).into(),
                Role::Segments => segment,
                Role::Positions => at.saturating_sub(used.start) as u32,
            };
            let bits = if self.dtype == DType::F32 { (value as f32).to_bits() } else { value };
            bytes.extend(&u64::from(bits).to_le_bytes()[..self.dtype.size()]);
        }
        Ok(session.feed(&self.name, self.dtype, &[1, ids.len()][usize::from(!self.has_batch)..], &bytes)?)
    }
}

/// The mean of some rows of an output, at unit length. An output of one row has been pooled by the model.
pub fn embedding(
    Call { memory, vm }: &mut Call,
    session: u32,
    name: Span,
    first: u32,
    count: u32,
    reply: Reply,
) -> Result<()> {
    let (budget, name) = (vm.budget.clone(), memory.name(name)?);
    let values = RealValues::of(vm.session(session)?, name)?;
    let (shape, len) = (values.tensor.shape(), values.tensor.len());
    let width = shape.last().copied().unwrap_or(1).max(1);
    let rows = if len == width { 0..1 } else { first as usize..first as usize + count as usize };
    if rows.is_empty() || rows.end > len / width {
        return Err(error!(WrongSize, "output {name:?} of shape {shape:?} is neither a vector nor one for each token"));
    }
    let _memory = budget.reserve(width * 2 * size_of::<f64>())?;
    let mut sums = vec![0.0; width];
    values.visit(|index, value| {
        if rows.contains(&(index / width)) {
            sums[index % width] += f64::from(value);
        }
    });
    let norm = sums.iter().map(|sum| sum * sum).sum::<f64>().sqrt();
    if !norm.is_finite() {
        return Err(error!(Run, "output {name:?} has a length of {norm}"));
    }
    let unit = sums.iter().map(|sum| (sum / norm.max(f64::MIN_POSITIVE)) as f32);
    memory.reply(reply, Record::default().list(unit, Record::f32).bytes())
}
