//! What a kernel can refuse, and the checks that refuse it.

pub type Result<T = ()> = std::result::Result<T, Error>;

/// Why a kernel did not run to its end.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("the {what} has {actual} elements, but its shape needs {expected}")]
    Length { what: &'static str, actual: usize, expected: usize },
    #[error("the {what} cannot be {value}")]
    Invalid { what: &'static str, value: String },
    #[error("the size of the {what} overflows")]
    Overflow { what: &'static str },
    #[error("cannot allocate {bytes} bytes")]
    OutOfMemory { bytes: usize },
    #[error("the deadline has passed")]
    Deadline,
    #[error("the run was cancelled")]
    Cancelled,
    #[error("working memory: {0}")]
    OverBudget(String),
    #[error("this CPU has no instruction set named {name:?}; it has {available}")]
    UnknownCpu { name: String, available: String },
}

/// The product of `dims`, if it is small enough to count a slice.
pub(crate) fn volume(what: &'static str, dims: &[usize]) -> Result<usize> {
    if dims.contains(&0) {
        return Ok(0);
    }
    let product = dims.iter().try_fold(1usize, |product, &dim| product.checked_mul(dim));
    product.filter(|&product| product <= isize::MAX as usize).ok_or(Error::Overflow { what })
}

pub(crate) fn check_length(what: &'static str, actual: usize, dims: &[usize]) -> Result {
    let expected = volume(what, dims)?;
    if actual == expected { Ok(()) } else { Err(Error::Length { what, actual, expected }) }
}

pub(crate) fn require(holds: bool, what: &'static str, value: impl std::fmt::Debug) -> Result {
    if holds { Ok(()) } else { Err(Error::Invalid { what, value: format!("{value:?}") }) }
}
