//! The types of the table's parameters and results, and what each is in WebAssembly.

/// A parameter in the table. It stands for one or more [`Scalar`]s.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    U32,
    U64,
    F32,
    /// UTF-8, with no terminator.
    Text,
    Bytes,
    /// An array of `u32`.
    Words,
    /// An array of `i64`.
    Sizes,
    /// An array of records of an address and a length.
    Spans,
    /// An array of records of a tensor's name, a type and a buffer.
    Buffers,
    /// The address of a record that the host reads.
    Record,
    /// Bytes for the host to fill.
    Buffer,
    /// An array of `u16` for the host to fill.
    Classes,
    /// An address for the host to write to, where the function knows the length by other means.
    Address,
    /// The address of one or more `u32` that the host writes.
    Out,
    /// For an answer whose size the guest cannot know: a buffer, its capacity, and where the size goes.
    Reply,
    /// A file or frame, and its options.
    Image,
    Size,
    Point,
    Rect,
    Color,
    /// RGB pixels to draw on.
    Canvas,
    /// RGB pixels to read.
    Pixels,
    /// An `f32` for each cell of a grid.
    Mask,
    /// A `u16` for each cell of a grid.
    ClassMap,
}

impl Type {
    /// Its WebAssembly parameters, each with the suffix that it adds to the name in the table.
    pub fn scalars(self) -> &'static [(&'static str, Scalar)] {
        use Scalar::{Const, F32, Len, Mut, U32, U64};
        const LEN: (&str, Scalar) = ("_len", Len);
        const WIDTH: (&str, Scalar) = ("_width", U32);
        const HEIGHT: (&str, Scalar) = ("_height", U32);
        match self {
            Self::U32 | Self::Color => &[("", U32)],
            Self::U64 => &[("", U64)],
            Self::F32 => &[("", F32)],
            // Upstream's crate declares its sizes as bytes.
            Self::Text | Self::Bytes | Self::Sizes => &[("", Const(Element::U8)), LEN],
            Self::Words | Self::Spans | Self::Buffers => &[("", Const(Element::U32)), LEN],
            Self::Record => &[("", Const(Element::U32))],
            Self::Buffer => &[("", Mut(Element::U8)), LEN],
            Self::Classes => &[("", Mut(Element::U16)), LEN],
            Self::Address => &[("", Mut(Element::U8))],
            Self::Out => &[("", Mut(Element::U32))],
            Self::Reply => &[("", Mut(Element::U8)), ("_capacity", Len), ("_size", Mut(Element::Len))],
            Self::Image => &[("", Const(Element::U8)), LEN, ("_options", Const(Element::U32)), ("_options_len", Len)],
            Self::Size => &[WIDTH, HEIGHT],
            Self::Point => &[("_x", F32), ("_y", F32)],
            Self::Rect => &[("_x", F32), ("_y", F32), ("_width", F32), ("_height", F32)],
            Self::Canvas => &[("", Mut(Element::U8)), LEN, WIDTH, HEIGHT],
            Self::Pixels => &[("", Const(Element::U8)), LEN, WIDTH, HEIGHT],
            Self::Mask => &[("", Const(Element::F32)), LEN, WIDTH, HEIGHT],
            Self::ClassMap => &[("", Const(Element::U16)), LEN, WIDTH, HEIGHT],
        }
    }
}

/// One WebAssembly parameter or result, as a guest's language sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar {
    U32,
    U64,
    F32,
    /// A count of bytes or entries.
    Len,
    /// An address that the host only reads from.
    Const(Element),
    Mut(Element),
}

/// What an address points to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    U8,
    U16,
    U32,
    F32,
    Len,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueType {
    I32,
    I64,
    F32,
}

impl Scalar {
    pub fn value_type(self) -> ValueType {
        match self {
            Self::U32 | Self::Len | Self::Const(_) | Self::Mut(_) => ValueType::I32,
            Self::U64 => ValueType::I64,
            Self::F32 => ValueType::F32,
        }
    }
}

/// A function's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Returns {
    /// 0, or the status that says what kind of failure it was.
    Status,
    /// 0, or the error number that upstream gives for the failure.
    Errno,
    /// 0, or 1 on failure.
    Flag,
    /// A handle of 64 bits, or 0 on failure.
    Handle,
    /// A size, or 0 on failure.
    Length,
    Nothing,
}

impl Returns {
    pub fn scalar(self) -> Option<Scalar> {
        match self {
            Self::Status | Self::Errno | Self::Flag | Self::Length => Some(Scalar::U32),
            Self::Handle => Some(Scalar::U64),
            Self::Nothing => None,
        }
    }
}
