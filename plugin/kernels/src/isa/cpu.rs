//! Which instruction sets the CPU has, and the way from one of them to code that is compiled for it.

#[cfg(target_arch = "aarch64")]
use super::neon::{self, Neon};
use super::{Isa, Operands, portable::Portable};
#[cfg(target_arch = "x86_64")]
use super::{avx2::Avx2, avx512::Avx512};
use crate::{Error, Result};

/// An instruction set that this CPU has. Only detection makes one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cpu(pub(crate) Level);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Level {
    Portable(Portable),
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2<false>),
    #[cfg(target_arch = "x86_64")]
    AvxVnni(Avx2<true>),
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512<false>),
    #[cfg(target_arch = "x86_64")]
    Avx512Vnni(Avx512<true>),
    #[cfg(target_arch = "aarch64")]
    Neon(Neon<{ neon::PLAIN }>),
    #[cfg(target_arch = "aarch64")]
    NeonDot(Neon<{ neon::DOT }>),
    #[cfg(target_arch = "aarch64")]
    NeonI8mm(Neon<{ neon::I8MM }>),
}

impl Cpu {
    /// The fastest instruction set here.
    pub fn detect() -> Self {
        Self::available().last().unwrap_or(Self(Level::Portable(Portable)))
    }

    /// Every instruction set here, slowest first.
    pub fn available() -> impl Iterator<Item = Self> {
        let levels = [
            Some(Level::Portable(Portable)),
            #[cfg(target_arch = "x86_64")]
            Avx2::detect().map(Level::Avx2),
            #[cfg(target_arch = "x86_64")]
            Avx2::detect().map(Level::AvxVnni),
            #[cfg(target_arch = "x86_64")]
            Avx512::detect().map(Level::Avx512),
            #[cfg(target_arch = "x86_64")]
            Avx512::detect().map(Level::Avx512Vnni),
            #[cfg(target_arch = "aarch64")]
            Neon::detect().map(Level::Neon),
            #[cfg(target_arch = "aarch64")]
            Neon::detect().map(Level::NeonDot),
            #[cfg(target_arch = "aarch64")]
            Neon::detect().map(Level::NeonI8mm),
        ];
        levels.into_iter().flatten().map(Self)
    }

    /// The instruction set that [`Cpu::name`] calls so, if the CPU has it.
    pub fn named(name: &str) -> Result<Self> {
        Self::available().find(|cpu| cpu.name() == name).ok_or_else(|| Error::UnknownCpu {
            name: name.to_owned(),
            available: Self::available().map(Self::name).collect::<Vec<_>>().join(", "),
        })
    }

    pub fn name(self) -> &'static str {
        self.traits().0
    }

    #[inline]
    pub(crate) fn lanes(self) -> usize {
        self.traits().1
    }

    #[inline]
    pub(crate) fn operands(self) -> Operands {
        self.traits().2
    }

    #[inline]
    fn traits(self) -> (&'static str, usize, Operands) {
        fn of<I: Isa>(_: I) -> (&'static str, usize, Operands) {
            (I::NAME, I::LANES, I::OPERANDS)
        }
        with_dot_isa!(self, isa => of(isa))
    }

    /// For loops whose vectors run along so many elements: eight lanes, where sixteen would be too often empty.
    #[inline]
    pub(crate) fn for_width(self, width: usize) -> Self {
        #[cfg(target_arch = "x86_64")]
        if let Family::Avx512(isa) = Family::of(self)
            && isa.is_too_wide_for(width)
        {
            return Self(Level::Avx2(isa.narrower()));
        }
        let _ = width;
        self
    }
}

/// Evaluates `body` with `isa` bound to the token of `cpu`'s instruction set, for a kernel that uses [`Isa::dot`].
macro_rules! with_dot_isa {
    ($cpu:expr, $isa:ident => $body:expr) => {
        match $cpu.0 {
            $crate::isa::Level::Portable($isa) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::isa::Level::Avx2($isa) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::isa::Level::AvxVnni($isa) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::isa::Level::Avx512($isa) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::isa::Level::Avx512Vnni($isa) => $body,
            #[cfg(target_arch = "aarch64")]
            $crate::isa::Level::Neon($isa) => $body,
            #[cfg(target_arch = "aarch64")]
            $crate::isa::Level::NeonDot($isa) => $body,
            #[cfg(target_arch = "aarch64")]
            $crate::isa::Level::NeonI8mm($isa) => $body,
        }
    };
}

/// The same for any other kernel. Instruction sets that differ only in their `dot` share its code.
macro_rules! with_isa {
    ($cpu:expr, $isa:ident => $body:expr) => {
        match $crate::isa::Family::of($cpu) {
            $crate::isa::Family::Portable($isa) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::isa::Family::Avx2($isa) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::isa::Family::Avx512($isa) => $body,
            #[cfg(target_arch = "aarch64")]
            $crate::isa::Family::Neon($isa) => $body,
        }
    };
}

/// An instruction set without its extensions for integer products.
pub(crate) enum Family {
    Portable(Portable),
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2<false>),
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512<false>),
    #[cfg(target_arch = "aarch64")]
    Neon(Neon<{ neon::PLAIN }>),
}

impl Family {
    #[inline(always)]
    pub fn of(cpu: Cpu) -> Self {
        match cpu.0 {
            Level::Portable(isa) => Self::Portable(isa),
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(isa) => Self::Avx2(isa),
            #[cfg(target_arch = "x86_64")]
            Level::AvxVnni(isa) => Self::Avx2(isa.plain()),
            #[cfg(target_arch = "x86_64")]
            Level::Avx512(isa) => Self::Avx512(isa),
            #[cfg(target_arch = "x86_64")]
            Level::Avx512Vnni(isa) => Self::Avx512(isa.plain()),
            #[cfg(target_arch = "aarch64")]
            Level::Neon(isa) => Self::Neon(isa),
            #[cfg(target_arch = "aarch64")]
            Level::NeonDot(isa) => Self::Neon(isa.plain()),
            #[cfg(target_arch = "aarch64")]
            Level::NeonI8mm(isa) => Self::Neon(isa.plain()),
        }
    }
}

/// Compiles `body` as a function of its own, with the instructions of `isa`. All that it calls must be inlined.
macro_rules! enter {
    ($isa:expr, $body:expr) => {
        $crate::isa::Isa::enter(
            $isa,
            #[inline(always)]
            || $body,
        )
    };
}

/// `with_isa!` and `enter!` in one.
macro_rules! vectorized {
    ($cpu:expr, $isa:ident => $body:expr) => {
        $crate::isa::with_isa!($cpu, $isa => $crate::isa::enter!($isa, $body))
    };
}

/// A closure that is sure to be inlined, and so to use the instructions of its caller.
macro_rules! inlined {
    ($closure:expr) => {
        ::std::convert::identity(
            #[inline(always)]
            $closure,
        )
    };
}

pub(crate) use {enter, inlined, vectorized, with_dot_isa, with_isa};
