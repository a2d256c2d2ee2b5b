use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use landfall_core::record::changes::{Changes, Op};

use super::*;

/// Each change is a key and two values. `_` is an absent one, and a key alone is a delete.
fn changes(list: &[&str]) -> Rows {
    let cells = |column: usize| list.iter().map(move |change| change.get(column..=column));
    let values = |column| {
        let values = StringArray::from_iter(cells(column).map(|cell| cell.filter(|&cell| cell != "_")));
        (column.to_string(), Arc::new(values) as ArrayRef, true)
    };
    let mut changes = Changes::new(cells(1).map(|cell| cell.map_or(Op::Delete, |_| Op::Update)));
    changes.absent.extend((0..3).map(|column| Some(cells(column).map(|cell| Some(cell == Some("_"))).collect())));
    let columns = RecordBatch::try_from_iter_with_nullable((0..3).map(values)).unwrap();
    Rows { changes: Some(changes.into()), ..Rows::loose(columns) }
}

/// The row's cells, with those of the stored row where it lacks some.
fn completed<'a>(net: &'a Net, row: usize, stored: impl Fn() -> &'a str) -> String {
    let cell = |column: usize| match net.absent[column].as_ref().is_some_and(|absent| absent.value(row)) {
        true => &stored()[column..=column],
        false => net.rows.column(column).as_string::<i32>().value(row),
    };
    (0..net.rows.num_columns()).map(cell).collect()
}

#[test]
fn each_key_comes_to_its_net_change() {
    let mut net = NetChanges::new(vec![0]);
    net.add(&changes(&["a11", "b11", "c1_", "d1_", "e", "f_1"])).unwrap();
    net.add(&changes(&["a_2", "b", "c2_", "e1_", "f2_"])).unwrap();
    let refused = net.refuse_orphans(|key| !key.ends_with(b"d")).unwrap();
    assert_eq!(Vec::from_iter(refused.iter().map(|sent| sent.refused[0].record)), [3, 3]);

    let net = net.finish().unwrap().unwrap();
    assert_eq!(net.partial_rows().values(), &[2]);
    let text = |row| completed(&net, row, || "css");
    assert_eq!(Vec::from_iter((0..net.keys.len()).map(text)), ["a12", "b", "c2s", "e", "f21"]);
    assert_eq!(net.is_delete, BooleanArray::from(vec![false, true, false, true, false]));
}

/// The table after the changes, and how many were refused. `a>b1_` gives the row `a` the key `b`.
fn applied(stored: &[&str], list: &[&str]) -> (String, usize) {
    let mut net = NetChanges::new(vec![0]);
    for change in list {
        let mut rows = changes(&Vec::from_iter(change.split('>')));
        if rows.len() == 2 {
            rows.changes = rows.changes.map(|changes| changes.with_ops([Op::Rekey, Op::Insert]).into());
            (rows.origins, rows.parts) = (vec![0, 0].into(), vec![vec![0, 1].into()]);
        }
        net.add(&rows).unwrap();
    }
    let find = |key: &[u8]| stored.iter().find(|row| row.as_bytes()[0] == key[1]);
    let refused = net.refuse_orphans(|key| find(key).is_some()).unwrap().len();
    let net = net.finish().unwrap().unwrap();
    let text = |row| completed(&net, row, || find(net.stored_keys.value(row)).unwrap());
    let mut table = Vec::from_iter((0..net.keys.len()).filter(|&row| !net.is_delete.value(row)).map(text));
    let stays = |row: &&&str| net.keys.iter().flatten().all(|key| find(key) != Some(*row));
    table.extend(stored.iter().filter(stays).map(|row| row.to_string()));
    table.sort();
    (table.join(" "), refused)
}

#[test]
fn a_row_takes_its_values_to_a_new_key() {
    for (stored, list, table, refused) in [
        (&["a12"][..], &["a>b3_"][..], "b32", 0),
        (&[], &["a12", "a3_", "a>b__"], "b32", 0),
        (&["a12", "b34"], &["a>c__", "b>a5_", "c>b__"], "a54 b12", 0),
        (&["a12", "b34"], &["b", "a_5", "a>b__", "a67"], "a67 b15", 0),
        // The source sends again what has been applied.
        (&["b32"], &["a>b3_"], "b32", 0),
        (&["b32"], &["a>b3_", "b>c__"], "c32", 0),
        (&["a67", "b32"], &["a>b3_", "a67"], "a67 b32", 0),
        (&["a12"], &["a>b3_", "a>b3_"], "b32", 0),
        (&["b34"], &["b", "a>b5_"], "", 1),
    ] {
        assert_eq!(applied(stored, list), (table.to_owned(), refused), "{list:?}");
    }
}
