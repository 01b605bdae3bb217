//! Builds the answers of varying size: little-endian numbers, and texts and lists that begin with their length.

#[derive(Default)]
pub struct Record(Vec<u8>);

impl Record {
    pub fn u32(&mut self, value: u32) -> &mut Self {
        self.0.extend(value.to_le_bytes());
        self
    }

    pub fn u64(&mut self, value: u64) -> &mut Self {
        self.0.extend(value.to_le_bytes());
        self
    }

    pub fn f32(&mut self, value: f32) -> &mut Self {
        self.u32(value.to_bits())
    }

    /// With no length before them.
    pub fn floats(&mut self, values: &[f32]) -> &mut Self {
        self.0.extend(values.iter().flat_map(|value| value.to_le_bytes()));
        self
    }

    // A length that overflows makes the record too long for any guest, which `Memory::reply` refuses.
    pub fn text(&mut self, text: &str) -> &mut Self {
        self.u32(text.len() as u32).0.extend(text.as_bytes());
        self
    }

    pub fn list<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T) -> &mut Self,
    ) -> &mut Self {
        let start = self.0.len();
        self.u32(0);
        let mut count = 0u32;
        for item in items {
            write(self, item);
            count = count.wrapping_add(1);
        }
        self.0[start..][..4].copy_from_slice(&count.to_le_bytes());
        self
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}
