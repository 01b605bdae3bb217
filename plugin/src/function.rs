//! Host functions as plain Rust functions. A handler's parameter types give its WebAssembly signature:
//!
//! ```text
//! fn size(call: &mut Call, session: u32, name: Span, size: Pointer) -> Result<()>
//! Function::new("size", Returns::STATUS, size)      // (i32, i32, i32, i32) -> i32
//! ```

use std::ffi::CStr;

use crate::error::{self, Kind, Result, error};
use crate::log::{self, Level};
use crate::memory::{Array, Memory, Pointer, Reply, Span};
use crate::vm::Vm;

/// An import module.
pub struct Module {
    /// What guests import it by.
    pub name: &'static CStr,
    /// What WasmEdge knows it by.
    pub plugin: &'static CStr,
    pub description: &'static CStr,
    pub functions: fn() -> Vec<Function>,
}

/// What a handler works with. The two fields can be borrowed at the same time.
pub struct Call<'a> {
    pub memory: Memory<'a>,
    pub vm: &'a mut Vm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueType {
    I32,
    I64,
    F32,
}

/// What the guest gets back. Whichever it is, a failure is also logged and kept for `tract_last_error`.
#[derive(Clone, Copy)]
pub enum Returns {
    Nothing,
    /// The handler's value, or 0 on failure.
    Value(ValueType),
    /// An `i32`: 0, or this function's code for the failure.
    Code(fn(Kind) -> u32),
}

impl Returns {
    /// 0 for success and 1 for any failure.
    pub const FLAG: Self = Self::Code(|_| 1);
    /// 0 for success, or the failure's [`Kind`].
    pub const STATUS: Self = Self::Code(|kind| kind as u32);

    pub fn value_type(self) -> Option<ValueType> {
        match self {
            Self::Nothing => None,
            Self::Value(value_type) => Some(value_type),
            Self::Code(_) => Some(ValueType::I32),
        }
    }
}

/// The bits of a call's arguments, in order.
pub type Arguments<'a> = dyn Iterator<Item = u64> + 'a;

type Body = dyn Fn(&mut Call, &mut Arguments) -> Result<u64> + Send + Sync;

pub struct Function {
    pub name: String,
    pub parameters: Vec<ValueType>,
    pub returns: Returns,
    body: Box<Body>,
}

impl Function {
    pub fn new<P, H: Handler<P>>(name: impl Into<String>, returns: Returns, handler: H) -> Self {
        let body = Box::new(move |call: &mut Call, arguments: &mut Arguments| handler.handle(call, arguments));
        Self { name: name.into(), parameters: H::parameters(), returns, body }
    }

    /// Runs the handler, and returns the bits of the guest's result. Never panics.
    pub fn call(&self, vm: &mut Vm, memory: Option<&mut [u8]>, arguments: &mut Arguments) -> u64 {
        let outcome = error::contain(|| {
            let memory = Memory::new(memory.ok_or_else(|| error!(BadPointer, "the guest has no memory"))?);
            (self.body)(&mut Call { memory, vm }, arguments)
        });
        outcome.unwrap_or_else(|mut error| {
            error.message = log::one_line(&error.message);
            log::at(Level::Error, format_args!("{}: {error}", self.name));
            let code = if let Returns::Code(code) = self.returns { code(error.kind) } else { 0 };
            vm.last_error = Some(error);
            code.into()
        })
    }
}

/// A Rust type that stands for one or more WebAssembly parameters.
pub trait Parameter {
    const TYPES: &[ValueType];
    fn read(arguments: &mut Arguments) -> Self;
}

impl Parameter for u64 {
    const TYPES: &[ValueType] = &[ValueType::I64];
    fn read(arguments: &mut Arguments) -> Self {
        arguments.next().unwrap_or_default()
    }
}

impl Parameter for u32 {
    const TYPES: &[ValueType] = &[ValueType::I32];
    fn read(arguments: &mut Arguments) -> Self {
        u64::read(arguments) as u32
    }
}

impl Parameter for f32 {
    const TYPES: &[ValueType] = &[ValueType::F32];
    fn read(arguments: &mut Arguments) -> Self {
        Self::from_bits(u32::read(arguments))
    }
}

impl Parameter for Pointer {
    const TYPES: &[ValueType] = &[ValueType::I32];
    fn read(arguments: &mut Arguments) -> Self {
        Self(u32::read(arguments))
    }
}

impl Parameter for Span {
    const TYPES: &[ValueType] = &[ValueType::I32; 2];
    fn read(arguments: &mut Arguments) -> Self {
        Self { start: u32::read(arguments), len: u32::read(arguments) }
    }
}

impl<const WORDS: usize> Parameter for Array<WORDS> {
    const TYPES: &[ValueType] = &[ValueType::I32; 2];
    fn read(arguments: &mut Arguments) -> Self {
        Self { start: u32::read(arguments), count: u32::read(arguments) }
    }
}

impl Parameter for Reply {
    const TYPES: &[ValueType] = &[ValueType::I32; 3];
    fn read(arguments: &mut Arguments) -> Self {
        Self { buffer: Span::read(arguments), size: Pointer::read(arguments) }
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

/// A function of a [`Call`] and the parameters `P`.
pub trait Handler<P>: Send + Sync + 'static {
    fn parameters() -> Vec<ValueType>;
    fn handle(&self, call: &mut Call, arguments: &mut Arguments) -> Result<u64>;
}

/// Implements [`Handler`] for functions of these parameters, and of every shorter list of them.
macro_rules! handlers {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<H, O: Output, $first: Parameter, $($rest: Parameter),*> Handler<($first, $($rest),*)> for H
        where
            H: Fn(&mut Call, $first, $($rest),*) -> Result<O> + Send + Sync + 'static,
        {
            fn parameters() -> Vec<ValueType> {
                [$first::TYPES, $($rest::TYPES),*].concat()
            }

            fn handle(&self, call: &mut Call, arguments: &mut Arguments) -> Result<u64> {
                self(call, $first::read(arguments), $($rest::read(arguments)),*).map(Output::bits)
            }
        }
        handlers!($($rest)*);
    };
}
handlers!(P1 P2 P3 P4 P5 P6 P7 P8);
