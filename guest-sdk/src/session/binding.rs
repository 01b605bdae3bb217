use std::fmt;
use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

use super::Session;
use crate::element::TensorType;
use crate::error::{Result, error};
use crate::sys::model::Buffer;
use crate::tensor::TensorKey;

/// A session with the guest's own buffers attached as its inputs and outputs. A run is then one call to the host, and
/// allocates nothing.
///
/// The binding borrows each buffer, and lends it back when indexed with the buffer's [`Slot`].
///
/// ```no_run
/// # fn read_sensor(_: &mut [f32]) -> bool { false }
/// # let mut session = wasmedge_tract_guest::Session::open("model.tflite")?;
/// let (mut samples, mut scores) = ([0f32; 128], [0f32; 4]);
/// let mut binding = session.bind();
/// let input = binding.input(0, &mut samples)?;
/// let output = binding.output(0, &mut scores)?;
/// while read_sensor(&mut binding[input]) {
///     binding.run()?;
///     println!("{:?}", &binding[output]);
/// }
/// # Ok::<(), wasmedge_tract_guest::Error>(())
/// ```
///
/// A buffer cannot be freed while it is attached:
///
/// ```compile_fail,E0505
/// # let mut session = wasmedge_tract_guest::Session::open("model.tflite")?;
/// let mut scores = vec![0f32; 4];
/// let mut binding = session.bind();
/// binding.output(0, &mut scores)?;
/// drop(scores);
/// binding.run()?;
/// # Ok::<(), wasmedge_tract_guest::Error>(())
/// ```
///
/// Nor can it go out of scope:
///
/// ```compile_fail,E0597
/// # let mut session = wasmedge_tract_guest::Session::open("model.tflite")?;
/// let mut binding = session.bind();
/// {
///     let mut samples = [0f32; 128];
///     binding.input(0, &mut samples)?;
/// }
/// binding.run()?;
/// # Ok::<(), wasmedge_tract_guest::Error>(())
/// ```
///
/// Nor can a run overwrite what the guest is still reading:
///
/// ```compile_fail,E0502
/// # let mut session = wasmedge_tract_guest::Session::open("model.tflite")?;
/// # let mut scores = [0f32; 4];
/// let mut binding = session.bind();
/// let output = binding.output(0, &mut scores)?;
/// let first = &binding[output];
/// binding.run()?;
/// println!("{first:?}");
/// # Ok::<(), wasmedge_tract_guest::Error>(())
/// ```
pub struct Binding<'a> {
    session: &'a mut Session,
    inputs: Vec<Buffer<'a>>,
    outputs: Vec<Buffer<'a>>,
}

/// The place of a buffer of `T` in the [`Binding`] that returned it. Indexing another binding with it may panic.
#[derive(Clone, Copy, Debug)]
pub struct Slot<T> {
    is_input: bool,
    index: usize,
    element: PhantomData<T>,
}

/// Running on the guest's own buffers.
impl Session {
    /// Starts a [`Binding`], with no buffer attached yet.
    pub fn bind(&mut self) -> Binding<'_> {
        self.chain = Default::default();
        Binding { session: self, inputs: Vec::new(), outputs: Vec::new() }
    }
}

impl<'a> Binding<'a> {
    /// Attaches a buffer that each run copies to an input. It must have the input's type and present length.
    pub fn input<T: TensorType>(&mut self, input: impl TensorKey, values: &'a mut [T]) -> Result<Slot<T>> {
        self.session.set_input(&input, values)?;
        let buffer = Buffer::new(self.session.input_name(&input)?, values);
        Ok(attach(&mut self.inputs, buffer, true))
    }

    /// [Requests](Session::request_output) an output, and attaches a buffer that each run fills with it. Its type and
    /// length are checked now as far as the model states them, and again at each run.
    pub fn output<T: TensorType>(&mut self, output: impl TensorKey, values: &'a mut [T]) -> Result<Slot<T>> {
        let name = self.session.output_name(&output)?;
        let info = self.session.tensor_info(name)?;
        if info.data_type.is_some_and(|data_type| data_type != T::DATA_TYPE) {
            return Err(error!(WrongType, "a buffer of {} cannot hold {info}", T::DATA_TYPE));
        }
        if !self.session.is_resized && info.element_count().is_some_and(|count| count != values.len()) {
            return Err(error!(WrongSize, "a buffer of {} values does not match {info}", values.len()));
        }
        let buffer = Buffer::new(name, values);
        self.session.request_output(output)?;
        Ok(attach(&mut self.outputs, buffer, false))
    }

    /// Copies the inputs, runs the model and fills the outputs.
    pub fn run(&mut self) -> Result<()> {
        self.session.handle()?.run(&self.inputs, &mut self.outputs)
    }

    /// Copies the inputs and starts a run in the background. The buffers are free to use until [`wait`](Self::wait).
    pub fn start(&mut self) -> Result<()> {
        self.session.handle()?.start(&self.inputs)
    }

    /// Whether the run that was started has ended.
    pub fn is_finished(&self) -> Result<bool> {
        self.session.handle()?.poll()
    }

    /// Waits for the run that was started, and fills the outputs.
    pub fn wait(&mut self) -> Result<()> {
        self.session.handle()?.wait(&mut self.outputs)
    }

    /// The session, for reading results that have no buffer attached.
    pub fn session(&self) -> &Session {
        self.session
    }
}

fn attach<'a, T>(buffers: &mut Vec<Buffer<'a>>, buffer: Buffer<'a>, is_input: bool) -> Slot<T> {
    buffers.push(buffer);
    Slot { is_input, index: buffers.len() - 1, element: PhantomData }
}

const FOREIGN_SLOT: &str = "the slot belongs to another binding";

impl<T: TensorType> Index<Slot<T>> for Binding<'_> {
    type Output = [T];

    fn index(&self, slot: Slot<T>) -> &[T] {
        let buffers = if slot.is_input { &self.inputs } else { &self.outputs };
        buffers.get(slot.index).and_then(Buffer::slice).expect(FOREIGN_SLOT)
    }
}

impl<T: TensorType> IndexMut<Slot<T>> for Binding<'_> {
    fn index_mut(&mut self, slot: Slot<T>) -> &mut [T] {
        let buffers = if slot.is_input { &mut self.inputs } else { &mut self.outputs };
        buffers.get_mut(slot.index).and_then(Buffer::slice_mut).expect(FOREIGN_SLOT)
    }
}

impl fmt::Debug for Binding<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Binding").field("inputs", &self.inputs.len()).field("outputs", &self.outputs.len()).finish()
    }
}
