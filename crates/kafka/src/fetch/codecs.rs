//! Decompresses a record batch, straight into a buffer that is kept for the next.

use std::ffi::c_int;
use std::io::Read;

use bytes::Buf;
use zstd::zstd_safe::DCtx;
use zstd::zstd_safe::zstd_sys::ZSTD_ErrorCode;

/// A buffer that has grown beyond this for one batch is given up after it.
const KEPT: usize = 8 << 20;
const STEP: usize = 64 << 10;
const CORRUPT: Fault = Fault::Damaged("a batch cannot be decompressed");

/// Why records cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Messages as Kafka wrote them before 0.11.
    OldFormat,
    /// They would take more memory than the limit.
    TooLarge,
    Damaged(&'static str),
}

pub struct Inflater {
    limit: usize,
    /// As long as it ever had to be, so that it is zeroed only once.
    buffer: Vec<u8>,
    filled: usize,
    zstd: Option<DCtx<'static>>,
}

impl Inflater {
    pub fn new(limit: usize) -> Self {
        Self { limit, buffer: Vec::new(), filled: 0, zstd: None }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn output(&self) -> &[u8] {
        &self.buffer[..self.filled]
    }

    /// Ends the use of its output.
    pub fn release(&mut self) {
        if self.buffer.len() > KEPT {
            (self.buffer, self.filled) = (Vec::new(), 0);
        }
    }

    /// `codec` is the number in a batch's attributes.
    pub fn inflate(&mut self, codec: i16, input: &[u8]) -> Result<(), Fault> {
        self.filled = 0;
        match codec {
            1 => self.gzip(input),
            2 => self.snappy(input),
            3 => self.lz4(input),
            4 => self.zstd(input),
            _ => Err(Fault::Damaged("a batch has an unknown codec")),
        }
    }

    /// Lets `write` add to the output, with room for at least so many bytes. It returns how many it wrote.
    fn append(&mut self, room: usize, write: impl FnOnce(&[u8], &mut [u8]) -> Option<usize>) -> Result<usize, Fault> {
        if self.buffer.len() < self.filled + room {
            self.buffer.resize(self.filled + room, 0);
        }
        let (output, spare) = self.buffer.split_at_mut(self.filled);
        let written = write(output, spare).ok_or(CORRUPT)?;
        self.filled += written;
        if self.filled > self.limit { Err(Fault::TooLarge) } else { Ok(written) }
    }

    fn gzip(&mut self, input: &[u8]) -> Result<(), Fault> {
        let mut decoder = flate2::bufread::MultiGzDecoder::new(input);
        while self.append(STEP, |_, spare| decoder.read(spare).ok())? > 0 {}
        Ok(())
    }

    /// Java's producer writes blocks in the frame of the xerial library, and librdkafka one bare block.
    fn snappy(&mut self, input: &[u8]) -> Result<(), Fault> {
        let Some(framed) = input.strip_prefix(b"\x82SNAPPY\0") else { return self.snappy_block(input) };
        // Two version numbers come first.
        let mut blocks = framed.get(8..).ok_or(CORRUPT)?;
        while !blocks.is_empty() {
            let length = blocks.try_get_u32().or(Err(CORRUPT))?;
            self.snappy_block(blocks.split_off(..length as usize).ok_or(CORRUPT)?)?;
        }
        Ok(())
    }

    fn snappy_block(&mut self, block: &[u8]) -> Result<(), Fault> {
        let length = snap::raw::decompress_len(block).or(Err(CORRUPT))?;
        if length > self.limit - self.filled {
            return Err(Fault::TooLarge);
        }
        self.append(length, |_, spare| snap::raw::Decoder::new().decompress(block, spare).ok()).map(drop)
    }

    /// The library's own reader of frames would allocate for each batch and copy twice. The frame's checksums
    /// are passed over, since the batch's covers the same bytes.
    fn lz4(&mut self, input: &[u8]) -> Result<(), Fault> {
        const STORED: u32 = 1 << 31;
        let [0x04, 0x22, 0x4d, 0x18, flags, sizes, ref rest @ ..] = *input else { return Err(CORRUPT) };
        let bytes_if = |flag: u8, bytes: usize| if flags & flag == 0 { 0 } else { bytes };
        let (content_size, dictionary, block_checksum) = (bytes_if(0x08, 8), bytes_if(0x01, 4), bytes_if(0x10, 4));
        let longest = 1 << (8 + 2 * (sizes >> 4 & 7));
        let mut blocks = rest.get(content_size + dictionary + 1..).ok_or(CORRUPT)?;
        while let head @ 1.. = blocks.try_get_u32_le().or(Err(CORRUPT))? {
            let length = (head & !STORED) as usize;
            let block = &blocks.split_off(..length + block_checksum).ok_or(CORRUPT)?[..length];
            self.append(longest, |before, spare| match (head & STORED != 0, flags & 0x20 != 0) {
                (true, _) => spare.get_mut(..length).map(|spare| spare.copy_from_slice(block)).and(Some(length)),
                (false, true) => lz4_block(block, &[], spare),
                // The blocks are linked: each may refer to those before.
                (false, false) => lz4_block(block, before, spare),
            })?;
        }
        Ok(())
    }

    /// In one go, which needs no window besides the output. Producers do not state the size, so it is found by trying.
    fn zstd(&mut self, input: &[u8]) -> Result<(), Fault> {
        const NO_ROOM: usize = (ZSTD_ErrorCode::ZSTD_error_dstSize_tooSmall as usize).wrapping_neg();
        let context = self.zstd.get_or_insert_with(DCtx::create);
        loop {
            let room = self.buffer.len().min(self.limit);
            match context.decompress(&mut self.buffer[..room], input) {
                Ok(filled) => {
                    self.filled = filled;
                    return Ok(());
                }
                Err(NO_ROOM) if room < self.limit => self.buffer = vec![0; (2 * room).max(STEP).min(self.limit)],
                Err(NO_ROOM) => return Err(Fault::TooLarge),
                Err(_) => return Err(CORRUPT),
            }
        }
    }
}

/// The block may refer to what came `before` it. Returns how many bytes it holds.
fn lz4_block(block: &[u8], before: &[u8], output: &mut [u8]) -> Option<usize> {
    // The crate builds the library, but does not declare this function of it.
    use lz4_sys as _;
    unsafe extern "C" {
        fn LZ4_decompress_safe_usingDict(
            block: *const u8,
            output: *mut u8,
            block_length: c_int,
            output_length: c_int,
            before: *const u8,
            before_length: c_int,
        ) -> c_int;
    }
    let length = |bytes: &[u8]| c_int::try_from(bytes.len()).ok();
    let (packed, room, known) = (length(block)?, length(output)?, length(before)?);
    // SAFETY: whatever the block holds, the library keeps to these three slices.
    let written = unsafe {
        LZ4_decompress_safe_usingDict(block.as_ptr(), output.as_mut_ptr(), packed, room, before.as_ptr(), known)
    };
    written.try_into().ok()
}
