//! A model's packed weights. Each is packed once, whichever signatures, plans and VMs use it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use wasmedge_tract_kernels::{
    self as kernels, Cpu, DynamicConv, Encoding, Filter, FloatConv, NibbleConv, Nibbles, QuantizedConv,
    QuantizedWeights,
};

use crate::budget::{Budget, Charge, Hold, lock};
use crate::error::Result;
use crate::executor::Context;
use crate::fingerprint::Fingerprint;
use crate::ops::{Numerics, Quantized, cast, stored_clamp};
use crate::tensor::{DType, Element, Tensor};

/// From this size on, a second copy of a model's matrices matters more than the few percent of time that packing saves.
const LARGE_MODEL_BYTES: usize = 16 << 20;
/// A smaller matrix would save little, and shorter sums would not repay the transposing that reading it in place takes.
const MIN_OUTPUTS_IN_PLACE: usize = 128;
const MIN_INPUTS_IN_PLACE: usize = 256;

/// A filter's weights and bias, in the layout that its kernel reads.
pub(crate) struct Packed {
    pub filter: Filter,
    pub kernel: PackedKernel,
    pub charge: Charge,
}

impl Packed {
    /// What the plan has packed, or else weights that only this run or schedule knows, with a hold on their memory.
    pub fn or_pack<'a>(
        cx: &Context,
        ready: Option<&Arc<Self>>,
        recipe: impl FnOnce() -> Result<Recipe<'a>>,
    ) -> Result<(Arc<Self>, Option<Hold>)> {
        if let Some(packed) = ready {
            return Ok((packed.clone(), None));
        }
        let packed = recipe()?.pack(cx, false)?;
        cx.arena.budget().hold(packed.charge).map(|hold| (Arc::new(packed), Some(hold)))
    }
}

pub(crate) enum PackedKernel {
    Float(FloatConv),
    Dynamic(DynamicConv),
    Nibbles(NibbleConv),
    Unsigned(QuantizedConv<u8>),
    Signed(QuantizedConv<i8>),
}

impl PackedKernel {
    /// Of its input and output.
    pub fn dtype(&self) -> DType {
        match self {
            Self::Float(_) | Self::Dynamic(_) | Self::Nibbles(_) => DType::F32,
            Self::Unsigned(_) => DType::U8,
            Self::Signed(_) => DType::I8,
        }
    }
}

/// All that decides what packing gives.
pub(crate) struct Recipe<'a> {
    pub filter: Filter,
    pub numerics: &'a Numerics,
    pub weights: &'a Tensor,
    pub bias: Option<&'a Tensor>,
}

impl Recipe<'_> {
    /// Only weights that the model holds, and pays for, may stay in place.
    fn pack(&self, cx: &Context, stay_in_place: bool) -> Result<Packed> {
        let (&Self { filter, bias, .. }, cpu, values) =
            (self, cx.kernels.cpu(), &lend(cx, self.weights, stay_in_place)?);
        let (bytes, kernel) = match self.numerics {
            Numerics::Float => {
                let bias = bias.map(|bias| cast(cx, bias, DType::F32)).transpose()?;
                let kernel = FloatConv::new(cpu, &filter, values, bias.as_ref().map(Tensor::as_slice).transpose()?)?;
                (kernel.packed_bytes(), PackedKernel::Float(kernel))
            }
            Numerics::Dynamic { scales, grid } => {
                let weights = QuantizedWeights { values, zero_point: 0, scales };
                let kernel = DynamicConv::new(cpu, &filter, weights, bias.map(Tensor::as_slice).transpose()?)?;
                let kernel = if let Some(grid) = grid { kernel.on_grid(*grid)? } else { kernel };
                (kernel.packed_bytes(), PackedKernel::Dynamic(kernel))
            }
            &Numerics::DynamicTensor { ref scales, zero_point } => {
                let weights = QuantizedWeights { values, zero_point, scales };
                let kernel = DynamicConv::new(cpu, &filter, weights, bias.map(Tensor::as_slice).transpose()?)?;
                (kernel.packed_bytes(), PackedKernel::Dynamic(kernel))
            }
            Numerics::Nibbles { scales, block_scales } => {
                let (Filter { outputs, inputs, .. }, block_scales) = (filter, block_scales.bytes());
                let weights = Nibbles { values: self.weights.data()?, outputs, inputs, scales, block_scales };
                let kernel = NibbleConv::new(cpu, weights, bias.map(Tensor::as_slice).transpose()?)?;
                (kernel.packed_bytes(), PackedKernel::Nibbles(kernel))
            }
            Numerics::Quantized(quantized) if quantized.dtype == DType::U8 => {
                let kernel = self.pack_bytes(cpu, quantized, values)?;
                (kernel.packed_bytes(), PackedKernel::Unsigned(kernel))
            }
            Numerics::Quantized(quantized) => {
                let kernel = self.pack_bytes(cpu, quantized, values)?;
                (kernel.packed_bytes(), PackedKernel::Signed(kernel))
            }
        };
        Ok(Packed { filter, kernel, charge: Charge::new(bytes + size_of::<Packed>()) })
    }

    fn pack_bytes<T: Element + kernels::Byte>(
        &self,
        cpu: Cpu,
        how: &Quantized,
        values: &kernels::Weights,
    ) -> Result<QuantizedConv<T>> {
        let weights = QuantizedWeights { values, zero_point: how.weight_zero_point, scales: &how.weight_scales };
        let bias = self.bias.map(Tensor::as_slice).transpose()?;
        Ok(QuantizedConv::new(cpu, &self.filter, weights, bias, how.input, how.output, stored_clamp(how.clamp))?)
    }
}

/// Weights as the kernels take them, which copies none of the usual types.
fn lend(cx: &Context, weights: &Tensor, stay_in_place: bool) -> Result<kernels::Weights> {
    let encoding = match weights.dtype() {
        DType::F32 => Encoding::F32,
        DType::F16 => Encoding::F16,
        DType::U8 => Encoding::U8,
        DType::I8 => Encoding::I8,
        _ => return lend(cx, &cast(cx, weights, DType::F32)?, false),
    };
    weights.data()?;
    Ok(kernels::Weights { bytes: Arc::new(weights.clone()), encoding, stay_in_place })
}

/// Tells tensors apart. One that lives as long as the model goes by its address. One that a plan has computed, such
/// as a filter with a batch normalisation folded in, goes by its contents.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Identity {
    Stored(usize),
    Computed(Fingerprint),
}

struct Entry {
    filter: Filter,
    numerics: Numerics,
    packed: Weak<Packed>,
}

type Key = (DType, Identity, Option<(DType, Identity)>);

/// A weight lasts as long as some plan uses it.
#[derive(Default)]
pub(crate) struct WeightStore(Mutex<HashMap<Key, Vec<Entry>>>);

impl WeightStore {
    /// Forgets the weights that no plan uses any more.
    pub fn sweep(&self) {
        lock(&self.0).retain(|_, entries| {
            entries.retain(|entry| entry.packed.strong_count() > 0);
            !entries.is_empty()
        });
    }
}

/// Draws one plan's weights from a store, and charges them to the VM that asked for the plan.
pub(crate) struct Packer<'a> {
    store: &'a WeightStore,
    /// Whether a tensor lives as long as the store.
    is_stored: &'a dyn Fn(&Tensor) -> bool,
    is_large: bool,
    budget: &'a Budget,
    pub holds: Vec<Hold>,
}

impl<'a> Packer<'a> {
    pub fn new(
        store: &'a WeightStore,
        is_stored: &'a dyn Fn(&Tensor) -> bool,
        model_bytes: usize,
        budget: &'a Budget,
    ) -> Self {
        Self { store, is_stored, is_large: model_bytes >= LARGE_MODEL_BYTES, budget, holds: Vec::new() }
    }

    pub fn pack(&mut self, cx: &Context, recipe: &Recipe) -> Result<Arc<Packed>> {
        let identity = |tensor: &Tensor| match (self.is_stored)(tensor) {
            true => Identity::Stored(tensor.bytes().as_ptr().addr()),
            false => Identity::Computed(Fingerprint::of(tensor.bytes())),
        };
        // The filter fixes both lengths, but a bias that is too short must not find one that is not.
        let bias = recipe.bias.map(|bias| (bias.dtype(), identity(bias)));
        let key = (recipe.weights.dtype(), identity(recipe.weights), bias);
        let mut store = lock(&self.store.0);
        let entries = store.entry(key).or_default();
        let mut alike =
            entries.iter().filter(|entry| entry.filter == recipe.filter && entry.numerics == *recipe.numerics);
        let packed = match alike.find_map(|entry| entry.packed.upgrade()) {
            Some(packed) if recipe.bias.is_none_or(|bias| bias.len() == recipe.filter.outputs) => packed,
            _ => {
                let is_large = self.is_large
                    && recipe.filter.outputs >= MIN_OUTPUTS_IN_PLACE
                    && recipe.filter.inputs >= MIN_INPUTS_IN_PLACE;
                let packed = Arc::new(recipe.pack(cx, is_large && (self.is_stored)(recipe.weights))?);
                let numerics = recipe.numerics.clone();
                entries.push(Entry { filter: recipe.filter, numerics, packed: Arc::downgrade(&packed) });
                packed
            }
        };
        self.holds.push(self.budget.hold(packed.charge)?);
        Ok(packed)
    }
}
