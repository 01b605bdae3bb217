//! A tensor's elements, between JSON and bytes.

use std::str::FromStr;

use bytemuck::{NoUninit, bytes_of, pod_collect_to_vec};
use serde_json::value::{RawValue, to_raw_value};
use server_messages::{DataType, Tensor, match_type};

/// Reads a list, whether flat or nested. A failure gives the reason.
pub fn from_json(datatype: DataType, list: &RawValue) -> Result<Vec<u8>, String> {
    match_type!(datatype,
        T => parse::<T>(list),
        DataType::Bool => parse::<bool>(list),
        DataType::Fp16 => Err("JSON has no such numbers".into()),
        DataType::Bytes => {
            let mut bytes = Vec::new();
            push_strings(list, &mut bytes, 0).map(|()| bytes)
        }
    )
}

/// Writes a flat list. JSON has no NaN and no infinity, so those become `null`.
pub fn to_json(Tensor { datatype, data, .. }: &Tensor) -> serde_json::Result<Box<RawValue>> {
    match_type!(datatype,
        T => to_raw_value(&pod_collect_to_vec::<u8, T>(data)),
        _ => to_raw_value(&Vec::from_iter(data.iter().map(|&byte| byte != 0))),
    )
}

/// The list is valid JSON, so whatever stands between its brackets and commas is a value. A tree of all the values
/// would take sixteen times the size of the request.
fn parse<T: FromStr + NoUninit>(list: &RawValue) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    for word in list.get().split(['[', ']', ',']).map(str::trim_ascii).filter(|word| !word.is_empty()) {
        let value: T = word.parse().map_err(|_| format!("it holds {word}"))?;
        bytes.extend_from_slice(bytes_of(&value));
    }
    Ok(bytes)
}

fn push_strings(value: &RawValue, bytes: &mut Vec<u8>, depth: usize) -> Result<(), String> {
    const MAX_DEPTH: usize = 8;
    if depth < MAX_DEPTH && value.get().starts_with('[') {
        let items: Vec<&RawValue> = serde_json::from_str(value.get()).map_err(|error| error.to_string())?;
        return items.iter().try_for_each(|item| push_strings(item, bytes, depth + 1));
    }
    let text: String = serde_json::from_str(value.get()).map_err(|_| format!("it holds {value}"))?;
    bytes.extend(u32::try_from(text.len()).map_err(|error| error.to_string())?.to_le_bytes());
    bytes.extend(text.into_bytes());
    Ok(())
}
