//! A model's bytes as they arrive. The model that is loaded from them shares their memory, and their charge.

use crate::budget::{Budget, Charge, Hold};
use crate::error::{Result, error};
use crate::tensor::Tensor;

/// With the allocator's header, a large file's mapping is a power of two. Linux keeps such a one on huge pages as it grows.
const HEADER_ROOM: usize = 64;

pub struct ModelFile {
    /// Empty while `shared` has the bytes.
    growing: Vec<u8>,
    shared: Option<Tensor>,
    hold: Hold,
}

impl ModelFile {
    pub fn new(budget: &Budget) -> Result<Self> {
        Ok(Self { growing: Vec::new(), shared: None, hold: budget.hold(Charge::new(0))? })
    }

    pub fn bytes(&self) -> &[u8] {
        self.shared.as_ref().map_or(&self.growing, Tensor::bytes)
    }

    /// A model that has been loaded keeps the bytes as they were.
    pub fn append(&mut self, piece: &[u8]) -> Result<()> {
        let len = self.bytes().len().saturating_add(piece.len());
        let charge = if self.shared.is_some() { Charge::new(len) } else { self.hold.charge.grown_to(len) };
        let hold = self.hold.budget().hold(charge)?;
        let no_memory = |_| error!(Limit, "the host has no memory for a model of {len} bytes");
        if len > self.growing.capacity() {
            let capacity = (len + HEADER_ROOM).next_power_of_two() - HEADER_ROOM;
            self.growing.try_reserve_exact(capacity - self.growing.len()).map_err(no_memory)?;
        }
        self.growing.extend_from_slice(self.shared.take().as_ref().map_or(&[], Tensor::bytes));
        self.growing.extend_from_slice(piece);
        self.hold = hold;
        Ok(())
    }

    pub(crate) fn share(&mut self) -> (Tensor, Charge) {
        (self.shared.get_or_insert_with(|| Tensor::owning(std::mem::take(&mut self.growing))).clone(), self.hold.charge)
    }
}
