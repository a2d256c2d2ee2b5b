//! The stand-in under `patches/crc`, by which HDFS's checksums are written and verified.

use crc::{CRC_32_ISCSI, CRC_32_ISO_HDLC, Crc};

#[test]
fn each_algorithm_gives_its_published_check_value_whole_and_in_pieces() {
    for (algorithm, check) in [(CRC_32_ISCSI, 0xe306_9283), (CRC_32_ISO_HDLC, 0xcbf4_3926)] {
        let crc = Crc::<u32>::new(&algorithm);
        assert_eq!(crc.checksum(b"123456789"), check);
        let mut digest = crc.digest();
        ["1234", "", "56789"].iter().for_each(|piece| digest.update(piece.as_bytes()));
        assert_eq!(digest.finalize(), check);
    }
}
