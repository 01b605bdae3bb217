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
        let items = Vec::from_iter(items);
        self.u32(items.len() as u32);
        items.into_iter().fold(self, |record, item| write(record, item))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}
