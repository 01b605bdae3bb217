//! What the example server's host and its guests say to each other, in postcard's encoding.

use serde::{Deserialize, Serialize};

/// The answer to `describe`.
#[derive(Default, Serialize, Deserialize)]
pub struct Description {
    /// Why `classify` cannot work, if it cannot.
    pub cannot_classify: Option<String>,
    /// What `infer` takes and gives, if it works.
    pub interface: Option<Interface>,
    /// Whether `chat` works.
    pub can_chat: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Interface {
    pub platform: String,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
}

/// An input or an output.
#[derive(Serialize, Deserialize)]
pub struct Port {
    pub name: String,
    /// `None` for a type that the protocol lacks.
    pub datatype: Option<DataType>,
    /// The outer `None` is an unknown rank, and an inner one a size that may vary.
    pub shape: Option<Vec<Option<usize>>>,
}

/// The types of the Open Inference Protocol, under its names.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum DataType {
    Bool,
    Uint8,
    Uint16,
    Uint32,
    Uint64,
    Int8,
    Int16,
    Int32,
    Int64,
    Fp16,
    Fp32,
    Fp64,
    Bytes,
}

/// Evaluates `$number` with `$T` as the Rust type of a numeric [`DataType`], or else one of the arms that follow.
#[macro_export]
macro_rules! match_type {
    ($datatype:expr, $T:ident => $number:expr, $($arms:tt)*) => {
        $crate::match_type!(@ $datatype, $T, $number, [$($arms)*],
            Uint8 u8 Uint16 u16 Uint32 u32 Uint64 u64 Int8 i8 Int16 i16 Int32 i32 Int64 i64 Fp32 f32 Fp64 f64)
    };
    (@ $datatype:expr, $T:ident, $number:expr, [$($arms:tt)*], $($name:ident $rust:ident)*) => {
        match $datatype {
            $($crate::DataType::$name => {
                type $T = $rust;
                $number
            })*
            $($arms)*
        }
    };
}

impl DataType {
    /// The bytes of one element, where that is fixed.
    pub fn size(self) -> Option<usize> {
        match_type!(self,
            T => Some(size_of::<T>()),
            Self::Bool => Some(1),
            Self::Fp16 => Some(2),
            Self::Bytes => None,
        )
    }
}

#[derive(Serialize, Deserialize)]
pub struct Tensor {
    pub name: String,
    pub datatype: DataType,
    pub shape: Vec<usize>,
    /// Little-endian and row-major. Each element of `Bytes` follows its length, which is a `u32`.
    #[serde(with = "serde_bytes")]
    pub data: Vec<u8>,
}

/// The argument of `infer`, which answers with [`Outputs`].
#[derive(Serialize, Deserialize)]
pub struct Inference {
    pub inputs: Vec<Tensor>,
    pub outputs: Vec<String>,
    pub max_output_bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub enum Outputs {
    Tensors(Vec<Tensor>),
    /// The bytes that they would take.
    TooLarge(u64),
}

/// The argument of `chat`, which hands each piece of the reply to the host's `emit` and answers with a [`Summary`].
#[derive(Serialize, Deserialize)]
pub struct Conversation {
    pub history: Vec<(Role, String)>,
    pub message: String,
    /// Texts that end the reply, and are left out of it.
    pub stops: Vec<String>,
    pub max_tokens: Option<u32>,
    pub temperature: Option<f32>,
    pub top_k: Option<u32>,
    pub top_p: Option<f32>,
    pub seed: Option<i64>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    #[serde(alias = "developer")]
    System,
    User,
    Assistant,
}

#[derive(Serialize, Deserialize)]
pub struct Summary {
    pub prompt_tokens: usize,
    pub reply_tokens: usize,
    /// Whether the reply ran into `max_tokens` or the end of the context.
    pub is_cut_short: bool,
}
