//! Who is in a consumer group, as its coordinator tells.

use bytes::Buf;
use landfall_api::kafka::GroupMemberInfo;
use landfall_core::record::Partition;

pub fn member_info(member: &rdkafka::groups::GroupMemberInfo) -> GroupMemberInfo {
    GroupMemberInfo {
        id: member.id().to_owned(),
        host: member.client_host().trim_start_matches('/').to_owned(),
        // During a rebalance it has none.
        partitions: member.assignment().and_then(partitions).unwrap_or_default(),
    }
}

/// Every version of the consumer protocol's assignment starts with its number, then topics with their partitions.
fn partitions(mut assignment: &[u8]) -> Option<Vec<Partition>> {
    let mut partitions = Vec::new();
    let _version = assignment.try_get_i16().ok()?;
    for _ in 0..assignment.try_get_i32().ok()? {
        let length = assignment.try_get_u16().ok()?;
        let topic = str::from_utf8(assignment.split_off(..usize::from(length))?).ok()?;
        for _ in 0..assignment.try_get_i32().ok()? {
            partitions.push(Partition::new(topic, assignment.try_get_i32().ok()?));
        }
    }
    Some(partitions)
}
