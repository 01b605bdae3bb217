//! Joins each row of the table of host functions to its handler.

use wasmedge_tract_abi::{Module, Type, host_functions};
use wasmedge_tract_imaging::PixelType::{Bgr8, Bgr32F, Rgb8, Rgb32F};
use wasmedge_tract_imaging::{Color, Rect, Size};

use crate::function::{Function, Output, Parameter, Returns};
use crate::image;
use crate::image::draw::{Point, Raster};
use crate::image::request::Image;
use crate::memory::{Array, Pointer, Reply, Span};
use crate::model::upstream::Family::{Lite, TensorFlow};
use crate::model::upstream::{v02, v03};
use crate::model::{own, wasi_nn};

// What a handler gets for each of the table's types.
type U32 = u32;
type U64 = u64;
type F32 = f32;
type Text = Span;
type Bytes = Span;
type Buffer = Span;
type Words = Array<1>;
type Sizes = Array<2>;
type Spans = Array<2>;
type Buffers = Array<5>;
type Classes = (Pointer, u32);
type Record = Pointer;
type Address = Pointer;
type Out = Pointer;
type Canvas = Raster;
type Pixels = Raster;
type Mask = Raster;
type ClassMap = Raster;

macro_rules! exports {
    ($($section:ident in $modules:tt {$(
        $(#[$doc:meta])+
        fn $name:ident($($parameter:ident: $type:ident),*) -> $returns:ident $(($errno:path))?
            = $($handler:ident)::+ $(($first:expr))?;
    )+})+) => {
        /// All that a module exports.
        pub fn of(module: Module) -> Vec<Function> {
            let mut functions = Vec::new();
            $(if is_among!(module, $modules) {$(
                let (name, returns) = (stringify!($name), Returns::$returns $(($errno))?);
                functions.push(Function::new(name, &[$(Type::$type),*], returns, |call, _arguments| {
                    $($handler)::+($($first,)? call, $(<$type as Parameter>::read(_arguments)),*).map(Output::bits)
                }));
            )+})+
            functions
        }
    };
}

macro_rules! is_among {
    ($module:ident, [$($listed:ident),+]) => { matches!($module, $(Module::$listed)|+) };
}

host_functions!(exports);
