//! A host function: its arguments become typed parameters, and its handler's outcome becomes the guest's result.

use wasmedge_tract_abi::{self as abi, Scalar, Type, ValueType};

use crate::error::{self, Error, Kind, Result};
use crate::log::{self, Level};
use crate::memory::{Array, Memory, Pointer, Reply, Span};
use crate::vm::Vm;

/// What a handler works with. The two fields can be borrowed at the same time.
pub struct Call<'a> {
    pub memory: Memory<'a>,
    pub vm: &'a mut Vm,
}

/// Gives upstream's number for a failure.
pub type Errno = fn(Kind) -> u32;

/// [`abi::Returns`], with what it takes to number a failure.
#[derive(Clone, Copy)]
pub enum Returns {
    Status,
    Errno(Errno),
    Flag,
    Handle,
    Length,
    Nothing,
}

impl Returns {
    pub fn value_type(self) -> Option<ValueType> {
        let returns = match self {
            Self::Status => abi::Returns::Status,
            Self::Errno(_) => abi::Returns::Errno,
            Self::Flag => abi::Returns::Flag,
            Self::Handle => abi::Returns::Handle,
            Self::Length => abi::Returns::Length,
            Self::Nothing => abi::Returns::Nothing,
        };
        returns.scalar().map(Scalar::value_type)
    }

    fn on_failure(self, kind: Kind) -> u32 {
        match self {
            Self::Status => kind as u32,
            Self::Errno(errno) => errno(kind),
            Self::Flag => 1,
            Self::Handle | Self::Length | Self::Nothing => 0,
        }
    }
}

/// The bits of a call's arguments, in order.
pub type Arguments<'a> = dyn Iterator<Item = u64> + 'a;

type Body = fn(&mut Call, &mut Arguments) -> Result<u64>;

pub struct Function {
    pub name: &'static str,
    pub parameters: Vec<ValueType>,
    pub returns: Returns,
    body: Body,
}

impl Function {
    pub fn new(name: &'static str, parameters: &[Type], returns: Returns, body: Body) -> Self {
        let scalars = parameters.iter().flat_map(|parameter| parameter.scalars());
        Self { name, parameters: scalars.map(|(_, scalar)| scalar.value_type()).collect(), returns, body }
    }

    /// Runs the handler, and returns the bits of the guest's result. Never panics.
    pub fn call(&self, vm: &mut Vm, memory: Result<&mut [u8]>, arguments: &mut Arguments) -> u64 {
        // Upstream's guests have only the log to learn the cause from, as has any whose memory cannot take a reply.
        let can_ask = matches!(self.returns, Returns::Status) && memory.is_ok();
        let outcome = error::contain(|| (self.body)(&mut Call { memory: Memory::new(memory?), vm }, arguments));
        outcome.unwrap_or_else(|Error { kind, message }| {
            let error = Error { kind, message: log::one_line(&message) };
            let failure = vm.last_failure.insert(Failure { error, function: self.name, is_logged: false });
            failure.log(if can_ask { Level::Info } else { Level::Error });
            self.returns.on_failure(kind).into()
        })
    }
}

/// A call that failed.
pub struct Failure {
    pub error: Error,
    function: &'static str,
    is_logged: bool,
}

impl Failure {
    /// Writes its line, once at most.
    pub fn log(&mut self, level: Level) {
        if !self.is_logged && level.is_enabled() {
            log::always(format_args!("{}: {}", self.function, self.error));
            self.is_logged = true;
        }
    }
}

/// A Rust type that stands for one or more WebAssembly parameters.
pub trait Parameter {
    fn read(arguments: &mut Arguments) -> Self;
}

impl Parameter for u64 {
    fn read(arguments: &mut Arguments) -> Self {
        arguments.next().unwrap_or_default()
    }
}

impl Parameter for u32 {
    fn read(arguments: &mut Arguments) -> Self {
        u64::read(arguments) as u32
    }
}

impl Parameter for f32 {
    fn read(arguments: &mut Arguments) -> Self {
        Self::from_bits(u32::read(arguments))
    }
}

impl Parameter for Pointer {
    fn read(arguments: &mut Arguments) -> Self {
        Self(u32::read(arguments))
    }
}

impl Parameter for Span {
    fn read(arguments: &mut Arguments) -> Self {
        Self { start: u32::read(arguments), len: u32::read(arguments) }
    }
}

impl<const WORDS: usize> Parameter for Array<WORDS> {
    fn read(arguments: &mut Arguments) -> Self {
        Self { start: u32::read(arguments), count: u32::read(arguments) }
    }
}

impl Parameter for Reply {
    fn read(arguments: &mut Arguments) -> Self {
        Self { buffer: Span::read(arguments), size: Pointer::read(arguments) }
    }
}

impl<A: Parameter, B: Parameter> Parameter for (A, B) {
    fn read(arguments: &mut Arguments) -> Self {
        (A::read(arguments), B::read(arguments))
    }
}

/// What a handler may return on success.
pub trait Output {
    fn bits(self) -> u64;
}

impl Output for () {
    fn bits(self) -> u64 {
        0
    }
}

impl Output for u64 {
    fn bits(self) -> u64 {
        self
    }
}

#[cfg(test)]
mod tests {
    use std::iter;

    use super::*;
    use crate::exports;

    #[test]
    fn every_handler_reads_as_many_arguments_as_its_row_declares() {
        for function in abi::Module::ALL.into_iter().flat_map(exports::of) {
            let (mut call, mut count) = (Call { memory: Memory::new(&mut []), vm: &mut Vm::default() }, 0);
            let _ = (function.body)(&mut call, &mut iter::repeat(0).inspect(|_| count += 1));
            assert_eq!(count, function.parameters.len(), "{}", function.name);
        }
    }
}
