//! Finds where a record ends, even a broken one, so that rejecting it loses no other record.

/// Deeper than any real record, and the depth at which serde_json gives up.
pub(super) const MAX_DEPTH: usize = 128;

/// Limits memory, since a parsed value is far larger than its text. A large real record has thousands.
pub(super) const MAX_VALUES: usize = 250_000;

/// Follows one record's brackets and strings, a piece at a time.
///
/// A broken record ends before the first later line that is indented no deeper than its own first line:
/// in JSON Lines that is the next line, and in indented JSON the next record.
pub(super) struct Frame {
    indent: usize,
    in_array: bool,
    /// Bytes seen so far.
    length: usize,
    depth: usize,
    pub too_deep: bool,
    pub commas: usize,
    in_string: bool,
    escaped: bool,
    broken: bool,
    /// The last byte that was not white space.
    previous: u8,
    /// The white space so far on a new line that has nothing else yet.
    leading: Option<usize>,
    /// Where the record ends if it turns out to be broken.
    pub cut: Option<usize>,
}

impl Frame {
    pub fn new(indent: usize, in_array: bool) -> Self {
        Self {
            indent,
            in_array,
            length: 0,
            depth: 0,
            too_deep: false,
            commas: 0,
            in_string: false,
            escaped: false,
            broken: false,
            previous: 0,
            leading: None,
            cut: None,
        }
    }

    /// The record's length, once it is known.
    pub fn feed(&mut self, bytes: &[u8]) -> Option<usize> {
        for &byte in bytes {
            let place = self.length;
            self.length += 1;
            if self.in_string && byte != b'\n' {
                self.in_string = self.escaped || byte != b'"';
                self.escaped = !self.escaped && byte == b'\\';
            } else if let Some(end) = self.outside_string(byte, place) {
                return Some(end);
            }
        }
        None
    }

    fn outside_string(&mut self, byte: u8, place: usize) -> Option<usize> {
        if byte == b'\n' {
            if self.depth == 0 {
                return Some(place);
            }
            self.broken |= std::mem::take(&mut self.in_string);
            self.escaped = false;
            self.leading = Some(0);
            return self.cut.filter(|_| self.broken);
        }
        if byte.is_ascii_whitespace() {
            self.leading = self.leading.map(|leading| leading + 1);
            return None;
        }
        if let Some(leading) = self.leading.take().filter(|leading| *leading <= self.indent) {
            let ends_array = self.in_array && self.broken && byte == b']';
            if byte == b'{' || ends_array || (self.broken && !matches!(byte, b'}' | b']')) {
                let cut = *self.cut.get_or_insert(place - leading - 1);
                if self.broken || self.too_deep || !matches!(self.previous, b'[' | b':' | b',') {
                    return Some(cut);
                }
            }
        }
        self.previous = byte;
        match byte {
            b'"' => self.in_string = true,
            // Text that is not JSON at all, such as a tool's warning, runs to the end of its line.
            b'{' | b'[' if self.depth > 0 || place == 0 => {
                self.depth += 1;
                self.too_deep |= self.depth > MAX_DEPTH;
            }
            b'}' | b']' if self.depth > 0 => {
                self.depth -= 1;
                return (self.depth == 0).then_some(place + 1);
            }
            b',' | b']' if self.depth == 0 && self.in_array && place > 0 => return Some(place),
            b',' => self.commas += 1,
            _ => {}
        }
        None
    }
}
