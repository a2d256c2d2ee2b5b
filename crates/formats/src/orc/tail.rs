//! The end of an ORC file, which describes the rest.

use bytes::Bytes;
use orc_rust::proto::PostScript;
use orc_rust::reader::metadata::read_metadata;
use prost::Message;

/// With how many bytes it takes at the file's end.
pub fn postscript(end: &[u8]) -> Option<(PostScript, u64)> {
    let (&length, before) = end.split_last()?;
    let postscript = PostScript::decode(before.get(before.len().checked_sub(length.into())?..)?).ok()?;
    Some((postscript, u64::from(length) + 1))
}

/// How many bytes at the end of a file describe it, given its last 256.
pub fn tail_length(end: &[u8]) -> Option<u64> {
    let (postscript, length) = postscript(end)?;
    let described = postscript.footer_length?.checked_add(postscript.metadata_length?)?;
    described.checked_add(length).filter(|_| postscript.magic() == "ORC")
}

pub fn rows(mut tail: Bytes) -> Option<u64> {
    Some(read_metadata(&mut tail).ok()?.number_of_rows())
}
