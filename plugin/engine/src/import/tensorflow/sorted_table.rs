//! Reads the sorted string table, in LevelDB's format, that indexes a checkpoint.
//!
//! A footer points to an index block, whose values point to the data blocks. Each block is followed by a byte that
//! names its compression, and by a checksum. Within a block, a key shares a prefix with the one before.

use std::collections::HashMap;

use prost::encoding::decode_varint;

use crate::budget::Reservation;
use crate::error::{Error, Result, ensure, error};

const FOOTER_BYTES: usize = 48;
const MAGIC: u64 = 0xdb47_7524_8b80_fb57;

/// CRC-32C, scrambled as TensorFlow stores it. An attacker can forge one, so a fuzzer gets past it too.
pub(super) fn has_checksum(bytes: &[u8], stored: &[u8]) -> bool {
    cfg!(fuzzing) || stored == crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

fn corrupt() -> Error {
    error!(BadModel, "it is truncated or corrupt")
}

fn number(bytes: &mut &[u8]) -> Result<usize> {
    decode_varint(bytes).ok().and_then(|number| number.try_into().ok()).ok_or_else(corrupt)
}

fn take<'a>(bytes: &mut &'a [u8], len: usize) -> Result<&'a [u8]> {
    bytes.split_off(..len).ok_or_else(corrupt)
}

pub(super) fn read<'a>(file: &'a [u8], memory: &mut Reservation) -> Result<HashMap<Vec<u8>, &'a [u8]>> {
    let footer = file.last_chunk::<FOOTER_BYTES>().filter(|footer| footer.ends_with(&MAGIC.to_le_bytes()));
    let mut footer = &footer.ok_or_else(corrupt)?[..];
    // The first pointer is to a block that checkpoints leave empty.
    let _ = (number(&mut footer)?, number(&mut footer)?);
    let mut table = HashMap::new();
    for (_, pointer) in block(file, footer, memory)? {
        table.extend(block(file, pointer, memory)?);
    }
    Ok(table)
}

/// The entries of the block that an offset and a length point to.
fn block<'a>(mut file: &'a [u8], mut pointer: &[u8], memory: &mut Reservation) -> Result<Vec<(Vec<u8>, &'a [u8])>> {
    const BYTES_PER_ENTRY: usize = 160;
    let (offset, len) = (number(&mut pointer)?, number(&mut pointer)?);
    take(&mut file, offset)?;
    let checked = take(&mut file, len.saturating_add(1))?;
    ensure!(has_checksum(checked, take(&mut file, 4)?), BadModel, "a block's checksum does not match");
    ensure!(checked[len] == 0, Unsupported, "it is compressed");
    // Charged for, so that an index which points to one block again and again runs into the budget.
    memory.grow(len)?;

    let (block, restarts) = checked[..len].split_last_chunk().ok_or_else(corrupt)?;
    let end = block.len().checked_sub(4 * u32::from_le_bytes(*restarts) as usize).ok_or_else(corrupt)?;
    let (mut rest, mut key, mut entries) = (&block[..end], Vec::new(), Vec::new());
    while !rest.is_empty() {
        let (shared, own, value) = (number(&mut rest)?, number(&mut rest)?, number(&mut rest)?);
        key.truncate(shared);
        key.extend_from_slice(take(&mut rest, own)?);
        memory.grow(key.len() + BYTES_PER_ENTRY)?;
        entries.push((key.clone(), take(&mut rest, value)?));
    }
    Ok(entries)
}
