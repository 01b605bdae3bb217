//! Plain Rust, for any CPU. The compiler vectorises what it can.

use super::{Isa, Narrowing};
use bytemuck::cast;
use std::array::from_fn;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Portable;

const LANES: usize = 8;

type Vector = [f32; LANES];

#[inline(always)]
fn floats(a: Vector, b: Vector, f: impl Fn(f32, f32) -> f32) -> Vector {
    from_fn(|lane| f(a[lane], b[lane]))
}

#[inline(always)]
fn ints(a: Vector, b: Vector, f: impl Fn(i32, i32) -> i32) -> Vector {
    floats(a, b, |a, b| cast(f(cast(a), cast(b))))
}

#[inline(always)]
fn shorts(a: Vector, b: Vector, f: impl Fn(i16, i16) -> i16) -> Vector {
    let (a, b): ([i16; 2 * LANES], [i16; 2 * LANES]) = (cast(a), cast(b));
    cast::<[i16; 2 * LANES], _>(from_fn(|lane| f(a[lane], b[lane])))
}

macro_rules! lanewise {
    ($($name:ident: $kind:ident $f:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, a: Vector, b: Vector) -> Vector {
            $kind(a, b, $f)
        }
    )*};
}

impl Isa for Portable {
    const NAME: &'static str = "portable";
    const UNROLLS: bool = false;
    type Vector = Vector;
    type Half = [u8; 2 * LANES];
    type Quarter = [u8; LANES];

    #[inline(never)]
    fn enter<T>(self, body: impl FnOnce() -> T) -> T {
        body()
    }

    lanewise! {
        add: floats |a, b| a + b;
        sub: floats |a, b| a - b;
        mul: floats |a, b| a * b;
        div: floats |a, b| a / b;
        min: floats |a, b| if a < b { a } else { b };
        max: floats |a, b| if a > b { a } else { b };
        less: floats |a, b| cast(-i32::from(a < b));
        equal: floats |a, b| cast(-i32::from(a == b));
        and: ints |a, b| a & b;
        xor: ints |a, b| a ^ b;
        short_add: shorts i16::wrapping_add;
        short_sub: shorts i16::wrapping_sub;
        int_mul: ints i32::wrapping_mul;
        int_add: ints i32::wrapping_add;
        int_sub: ints i32::wrapping_sub;
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Vector {
        [value; LANES]
    }

    #[inline(always)]
    fn mul_add(self, a: Vector, b: Vector, c: Vector) -> Vector {
        self.add(self.mul(a, b), c)
    }

    #[inline(always)]
    fn sqrt(self, a: Vector) -> Vector {
        a.map(f32::sqrt)
    }

    #[inline(always)]
    fn select(self, mask: Vector, yes: Vector, no: Vector) -> Vector {
        from_fn(|lane| if mask[lane].is_sign_negative() { yes[lane] } else { no[lane] })
    }

    #[inline(always)]
    fn int_shift_left(self, a: Vector, bits: i32) -> Vector {
        ints(a, a, |a, _| a << bits)
    }

    #[inline(always)]
    fn int_shift_right(self, a: Vector, bits: i32) -> Vector {
        ints(a, a, |a, _| a >> bits)
    }

    #[inline(always)]
    fn int_to_float(self, a: Vector) -> Vector {
        a.map(|a| cast::<f32, i32>(a) as f32)
    }

    #[inline(always)]
    fn round_to_int(self, a: Vector) -> Vector {
        // From 2^23 up every float is whole, so adding that rounds. `round_ties_even` would be a library call.
        const WHOLE: f32 = 8_388_608.0;
        a.map(|a| cast(if a.abs() < WHOLE { (a.abs() + WHOLE - WHOLE).copysign(a) } else { a } as i32))
    }

    #[inline(always)]
    fn widen_u8(self, bytes: [u8; LANES]) -> Vector {
        cast(bytes.map(i32::from))
    }

    #[inline(always)]
    fn widen_i8(self, bytes: [u8; LANES]) -> Vector {
        cast(bytes.map(|byte| i32::from(byte as i8)))
    }

    #[inline(always)]
    fn narrow(self, ints: [Vector; 4], how: &Narrowing) -> Vector {
        let narrow = |int: i32| {
            int.saturating_add(how.zero_point[0].into()).max(how.min[0].into()).min(how.max[0].into()) as u8
                ^ how.flip[0]
        };
        cast(cast::<_, [i32; 4 * LANES]>(ints).map(narrow))
    }

    #[inline(always)]
    fn widen_to_pairs(self, bytes: [u8; 2 * LANES], flip: u8, zero_point: i16) -> Vector {
        cast(bytes.map(|byte| i16::from((byte ^ flip) as i8) - zero_point))
    }

    #[inline(always)]
    fn widen_half(self, quads: Vector, half: usize, zero_point: i16) -> Vector {
        self.widen_to_pairs(cast(quads.map(|quad| (quad.to_bits() >> (16 * half)) as u16)), 0, zero_point)
    }

    #[inline(always)]
    fn dot(self, a: Vector, b: Vector, sums: Vector) -> Vector {
        let products = ints(a, b, |a, b| {
            let (a, b): ([i16; 2], [i16; 2]) = (cast(a), cast(b));
            (i32::from(a[0]) * i32::from(b[0])).wrapping_add(i32::from(a[1]) * i32::from(b[1]))
        });
        self.int_add(sums, products)
    }
}
