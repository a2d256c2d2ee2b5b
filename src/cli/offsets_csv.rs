//! Offsets from a file of `topic,partition,offset` lines, as `kafka-consumer-groups --export` writes them.

use landfall_core::error::{Error, Result};
use landfall_core::record::{Offsets, Partition};

const COLUMNS: [&str; 3] = ["topic", "partition", "offset"];

/// A header may give the columns in another order, and among others.
pub fn parse(text: &str) -> Result<Offsets> {
    let (mut offsets, mut order, mut width) = (Offsets::new(), [0, 1, 2], 3);
    for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'))) {
        // No topic's name holds any of the delimiters that spreadsheets use, or a quote.
        let cells: Vec<&str> = line.split([',', ';', '\t']).map(|cell| cell.trim().trim_matches('"').trim()).collect();
        let filled = cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        if let [Some(topic), Some(partition), Some(offset)] =
            COLUMNS.map(|name| cells.iter().position(|cell| cell.eq_ignore_ascii_case(name)))
        {
            (order, width) = ([topic, partition, offset], filled);
        } else if filled > 0 {
            let [topic, partition, offset] = order.map(|index| cells.get(index).copied().unwrap_or_default());
            let entry =
                partition.parse().map(|number| Partition::new(topic, number)).ok().zip(offset.parse::<i64>().ok());
            // A cell too many may be the rest of `1,700`.
            let Some((partition, offset)) = entry.filter(|_| filled <= width) else {
                return Err(Error::setup(format_args!(
                    "line {number} is not `topic,partition,offset` with plain whole numbers: {line:.100}"
                )));
            };
            if offsets.insert(partition.clone(), offset).is_some_and(|earlier| earlier != offset) {
                return Err(Error::setup(format_args!("line {number} gives {partition} a second offset")));
            }
        }
    }
    if offsets.is_empty() { Err(Error::setup("it lists no offsets")) } else { Ok(offsets) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_files_as_people_save_them() {
        let expected: Offsets = [(Partition::new("events", 0), 700), (Partition::new("events", 1), 5)].into();
        let files = [
            "events,0,700\nevents,1,5",
            "group,topic,partition,offset,note\rwc,events,0,700,checked\rwc,events,1,5\r",
            "\u{feff}Topic,Partition,Offset\r\nevents,0,700\r\n\r\n,,\r\nevents, 1, 5,\r\n",
            "offset;topic;partition\n\"700\";\"events\";\"0\"\n5;events;1\n",
        ];
        for file in files {
            assert_eq!(parse(file).unwrap(), expected, "{file:?}");
        }
    }

    #[test]
    fn names_the_line_that_is_unclear() {
        for line in ["events,1", "events,1,1,700", "events,1,1.7e3", "events,0,701"] {
            let error = parse(&format!("events,0,700\n{line}")).unwrap_err().to_string();
            assert!(error.starts_with("line 2 "), "{error}");
        }
    }
}
