//! Stands in for the `crc` crate, whose tables cost hdfs-native 0.14 an eighth of a word count's processor time.
//! kafka-protocol links it too.
//!
//! A dependency that calls more than is here fails to compile. Delete this with the move to hdfs-native 0.15 or
//! later, which calls `crc32c` itself.

use std::marker::PhantomData;

/// Gives the checksum of the bytes before and of these together.
type Append = fn(u32, &[u8]) -> u32;

pub const CRC_32_ISCSI: Append = crc32c::crc32c_append;
pub const CRC_32_ISO_HDLC: Append = |before, bytes| {
    let mut hasher = crc32fast::Hasher::new_with_initial(before);
    hasher.update(bytes);
    hasher.finalize()
};

/// Callers choose a size of table, though none is used.
pub struct Table<const LANES: usize>;

pub struct Crc<Width, Method = Table<1>>(Append, PhantomData<(Width, Method)>);

impl<Method> Crc<u32, Method> {
    pub const fn new(algorithm: &Append) -> Self {
        Self(*algorithm, PhantomData)
    }

    pub fn checksum(&self, bytes: &[u8]) -> u32 {
        self.0(0, bytes)
    }

    pub fn digest(&self) -> Digest {
        Digest { append: self.0, checksum: 0 }
    }
}

pub struct Digest {
    append: Append,
    checksum: u32,
}

impl Digest {
    pub fn update(&mut self, bytes: &[u8]) {
        self.checksum = (self.append)(self.checksum, bytes);
    }

    pub fn finalize(self) -> u32 {
        self.checksum
    }
}
