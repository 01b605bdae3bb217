//! The signatures by which LiteRT Torch exports a language model.
//!
//! `decode` takes one token, and each `prefill*` a fixed number. All take the same `kv_cache_*` and give them back.

use wasmedge_tract_engine::{DType, Model, Signature};

use crate::error::{Result, error};

pub(crate) const TOKENS: &str = "tokens";
pub(crate) const POSITIONS: &str = "input_pos";
pub(crate) const MASK: &str = "mask";
pub(crate) const LOGITS: &str = "logits";
const DECODE: &str = "decode";
const PREFILL: &str = "prefill";
/// The names of keys and values, which have a slot for each position.
const ATTENTION_STATES: [&str; 4] = ["kv_cache_k_", "kv_cache_v_", "k_cache_", "v_cache_"];

/// One signature.
pub(crate) struct Pass {
    pub key: String,
    /// How many tokens it takes.
    pub len: usize,
    pub tokens: Vec<usize>,
    pub positions: Vec<usize>,
    /// Without one, the model makes its own from the positions.
    pub mask: Option<(DType, Vec<usize>)>,
}

pub(crate) struct Interface {
    pub decode: Pass,
    /// Shortest first.
    pub prefills: Vec<Pass>,
    pub states: Vec<String>,
    /// How many tokens the cache holds.
    pub capacity: usize,
    /// Whether the states only have a slot for each position, so that what follows a position can be written again.
    /// A recurrent state cannot forget a token, nor take padding.
    pub is_positional: bool,
}

impl Interface {
    pub fn of(model: &Model) -> Result<Self> {
        let Some(decode) = model.signatures().iter().find(|signature| signature.key == DECODE) else {
            let keys: Vec<_> = model.signatures().iter().take(16).map(|signature| &signature.key).collect();
            return Err(error!(
                BadModel,
                "it is not a language model, which has a signature `{DECODE}`: it has {keys:?}"
            ));
        };
        if !decode.outputs.iter().any(|(alias, _)| alias == LOGITS) {
            return Err(error!(Unsupported, "the signature `{DECODE}` gives no `{LOGITS}`"));
        }
        let (states, mut prefills) = (states(decode), Vec::new());
        for prefill in model.signatures().iter().filter(|signature| signature.key.starts_with(PREFILL)) {
            if self::states(prefill) != states {
                return Err(error!(
                    Unsupported,
                    "the signatures {:?} and `{DECODE}` have different caches", prefill.key
                ));
            }
            prefills.push(Pass::of(model, prefill, &states)?);
        }
        prefills.sort_by_key(|pass| pass.len);

        let decode = Pass::of(model, decode, &states)?;
        let shapes = states.iter().map(|state| input(model, DECODE, state).map(|(_, shape)| shape));
        let shapes = shapes.collect::<Result<Vec<_>>>()?;
        let longest_axis = shapes.iter().flatten().copied().max();
        let capacity = decode.mask.as_ref().and_then(|(_, shape)| shape.last().copied()).or(longest_axis);
        let Some(capacity) = capacity.filter(|&capacity| capacity > 1 && !states.is_empty() && decode.len == 1) else {
            return Err(error!(
                Unsupported,
                "the signature `{DECODE}` does not take one token and give back its cache"
            ));
        };
        prefills.iter().chain([&decode]).try_for_each(|pass| pass.check_mask(capacity))?;
        prefills.retain(|pass| pass.len <= capacity);
        let is_attention = |state: &String| ATTENTION_STATES.iter().any(|prefix| state.starts_with(prefix));
        let is_positional = states.iter().all(is_attention) && shapes.iter().all(|shape| shape.contains(&capacity));
        Ok(Self { decode, prefills, states, capacity, is_positional })
    }
}

impl Pass {
    fn of(model: &Model, Signature { key, inputs, .. }: &Signature, states: &[String]) -> Result<Self> {
        let is_known =
            |alias: &String| [TOKENS, POSITIONS, MASK].contains(&&**alias) || states.binary_search(alias).is_ok();
        if let Some((alias, _)) = inputs.iter().find(|(alias, _)| !is_known(alias)) {
            return Err(error!(
                Unsupported,
                "the signature {key:?} takes {alias:?}, and only `{TOKENS}`, `{POSITIONS}`, `{MASK}` and a cache that it \
                 gives back are known"
            ));
        }
        let ((tokens_type, tokens), (positions_type, positions)) =
            (input(model, key, TOKENS)?, input(model, key, POSITIONS)?);
        let len = row_len(&tokens).filter(|&len| row_len(&positions) == Some(len));
        let Some(len) = len.filter(|_| [tokens_type, positions_type] == [DType::I32; 2]) else {
            return Err(error!(
                Unsupported,
                "the signature {key:?} takes {tokens_type}{tokens:?} tokens and {positions_type}{positions:?} positions, \
                 not one row of int32 for each"
            ));
        };
        let mask = inputs.iter().any(|(alias, _)| alias == MASK).then(|| input(model, key, MASK)).transpose()?;
        Ok(Self { key: key.clone(), len, tokens, positions, mask })
    }

    fn check_mask(&self, capacity: usize) -> Result<()> {
        let Self { key, len, mask: Some((dtype, shape)), .. } = self else { return Ok(()) };
        let sizes = shape.iter().filter(|&&size| size != 1);
        if !matches!(dtype, DType::F32 | DType::Bool)
            || !sizes.eq([len, &capacity].into_iter().filter(|&&size| size != 1))
        {
            return Err(error!(
                Unsupported,
                "the signature {key:?} takes a mask of {dtype}{shape:?}, not {len} rows of {capacity} floats or booleans"
            ));
        }
        Ok(())
    }
}

/// The names that a signature both takes and gives, in order.
fn states(signature: &Signature) -> Vec<String> {
    let sorted = |aliases: &[(String, String)]| aliases.iter().map(|(alias, _)| alias.clone()).collect();
    let [inputs, outputs]: [std::collections::BTreeSet<String>; 2] =
        [sorted(&signature.inputs), sorted(&signature.outputs)];
    inputs.intersection(&outputs).cloned().collect()
}

fn input(model: &Model, key: &str, alias: &str) -> Result<(DType, Vec<usize>)> {
    let entry = model.entry(Some(key))?;
    let info = entry.input_index(alias).and_then(|index| entry.inputs().get(index));
    let described = info.and_then(|info| Some((info.dtype?, info.fixed_shape()?.collect())));
    described.ok_or_else(|| error!(Unsupported, "the signature {key:?} has no input {alias:?} of a fixed shape"))
}

fn row_len(shape: &[usize]) -> Option<usize> {
    let (&len, outer) = shape.split_last()?;
    (len > 0 && outer.iter().all(|&size| size == 1)).then_some(len)
}
