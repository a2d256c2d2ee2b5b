//! Whole numbers in groups of seven bits, the lowest first, as ORC and Protobuf have them.

#[inline]
pub fn write_varint(mut value: u128, output: &mut Vec<u8>) {
    while value >= 0x80 {
        output.push(value as u8 | 0x80);
        value >>= 7;
    }
    output.push(value as u8);
}
