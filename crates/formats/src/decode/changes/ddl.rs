//! Which tables a statement of MySQL's takes rows from, or gives other rows, without a change for each row.

use sqlparser::dialect::MySqlDialect;
use sqlparser::tokenizer::{Token, Tokenizer};

/// What a record truncates.
#[derive(Debug, PartialEq, Eq)]
pub enum Truncated {
    /// With its database before it. It is empty in a format that names no table.
    Table(String),
    Database(String),
}

impl Truncated {
    /// `table` has its database before it.
    pub fn includes(&self, table: &str) -> bool {
        match self {
            Self::Table(own) => own.eq_ignore_ascii_case(table),
            Self::Database(own) => {
                table.split_once('.').is_some_and(|(database, _)| own.eq_ignore_ascii_case(database))
            }
        }
    }
}

/// Whether it is one of gh-ost's own tables, which hold a copy of the rows and its heartbeats while it changes another.
pub fn is_ghost(table: &str) -> bool {
    table.contains("._") && (table.ends_with("_gho") || table.ends_with("_ghc"))
}

/// `database` is that of a table which is named without one. `None` if the statement only seems to truncate tables.
pub fn truncated_by(sql: &str, database: &str) -> Option<Vec<Truncated>> {
    let mut tokens = Tokenizer::new(&MySqlDialect {}, sql).tokenize().unwrap_or_default();
    tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
    let mut statement = Statement { rest: &tokens, database };
    // MariaDB's settings for one statement.
    if statement.eat("SET STATEMENT") {
        while !statement.eat("FOR") && statement.rest.split_off_first().is_some() {}
    }
    if statement.eat("DROP TEMPORARY") {
        return None;
    }
    let mut found = Vec::new();
    if statement.eat("DROP DATABASE") || statement.eat("DROP SCHEMA") {
        statement.eat("IF EXISTS");
        found.extend(statement.name().map(Truncated::Database));
    } else if ["DROP TABLE", "DROP TABLES", "RENAME TABLE", "RENAME TABLES", "TRUNCATE TABLE", "TRUNCATE"]
        .iter()
        .any(|words| statement.eat(words))
    {
        statement.eat("IF EXISTS");
        found.extend(statement.table());
        while statement.eat("TO") || statement.eat(",") {
            found.extend(statement.table());
        }
    } else if statement.eat("CREATE OR REPLACE TABLE") {
        found.extend(statement.table());
    } else if ["ALTER TABLE", "ALTER ONLINE TABLE", "ALTER IGNORE TABLE"].iter().any(|words| statement.eat(words)) {
        statement.eat("IF EXISTS");
        let own = statement.table();
        let is_truncated = statement.alterations(&mut found);
        found.extend(own.filter(|_| is_truncated));
    }
    (!is_online_swap(&found)).then_some(found)
}

/// Whether gh-ost or pt-online-schema-change puts its copy, which has the same rows, in a table's place.
fn is_online_swap(renamed: &[Truncated]) -> bool {
    use Truncated::Table;
    let [Table(table), Table(_), Table(copy), Table(same)] = renamed else { return false };
    let (Some((database, name)), Some((copy_database, copy))) = (table.split_once('.'), copy.split_once("._")) else {
        return false;
    };
    // The second tool adds a `_` for as long as its name is taken.
    let is_copy = |end: &str| {
        copy.strip_suffix(end).is_some_and(|own| own.trim_start_matches('_') == name.trim_start_matches('_'))
    };
    table == same && database == copy_database && (is_copy("_gho") || is_copy("_new"))
}

struct Statement<'a> {
    rest: &'a [Token],
    database: &'a str,
}

impl Statement<'_> {
    /// Passes the words if they come next. A name in quotes is spelled with those, so it is never one of them.
    fn eat(&mut self, words: &str) -> bool {
        let Some((next, rest)) = self.rest.split_at_checked(words.split(' ').count()) else { return false };
        let is_next = next.iter().zip(words.split(' ')).all(|(own, word)| own.to_string().eq_ignore_ascii_case(word));
        if is_next {
            self.rest = rest;
        }
        is_next
    }

    fn name(&mut self) -> Option<String> {
        match self.rest.split_off_first()? {
            Token::Word(word) => Some(word.value.clone()),
            Token::DoubleQuotedString(name) => Some(name.clone()),
            _ => None,
        }
    }

    fn table(&mut self) -> Option<Truncated> {
        let first = self.name()?;
        let name =
            if self.eat(".") { format!("{first}.{}", self.name()?) } else { format!("{}.{first}", self.database) };
        Some(Truncated::Table(name))
    }

    /// Whether the rest of an `ALTER TABLE` truncates its table. It adds any other table that is affected.
    fn alterations(&mut self, others: &mut Vec<Truncated>) -> bool {
        const KEEPING: [&str; 3] = ["RENAME COLUMN", "RENAME INDEX", "RENAME KEY"];
        const WITH_ANOTHER: [&str; 4] = ["RENAME TO", "RENAME AS", "RENAME", "WITH TABLE"];
        const ALONE: [&str; 5] =
            ["TRUNCATE PARTITION", "DROP PARTITION", "IMPORT PARTITION", "DISCARD TABLESPACE", "IMPORT TABLESPACE"];
        let mut is_truncated = false;
        while !self.rest.is_empty() {
            if KEEPING.iter().any(|words| self.eat(words)) {
                continue;
            } else if WITH_ANOTHER.iter().any(|words| self.eat(words)) {
                others.extend(self.table());
            } else if !ALONE.iter().any(|words| self.eat(words)) {
                self.rest = &self.rest[1..];
                continue;
            }
            is_truncated = true;
        }
        is_truncated
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_names_the_tables_that_it_truncates() {
        for (sql, expected) in [
            ("/* app */ RENAME TABLE `t` TO e.old, `new one` TO t", "d.t e.old d.new one d.t"),
            ("DROP TABLE IF EXISTS `a`,b /* generated by server */", "d.a d.b"),
            ("drop database if exists `e`", "e.*"),
            ("truncate e.t", "e.t"),
            ("ALTER TABLE t DROP PARTITION p0, p1", "d.t"),
            ("alter table e.t truncate partition all", "e.t"),
            ("ALTER TABLE t EXCHANGE PARTITION p WITH TABLE u", "d.u d.t"),
            ("ALTER TABLE t ADD c INT, RENAME u", "d.u d.t"),
            ("ALTER TABLE t RENAME COLUMN a TO b, DROP `partition`, ADD `rename` INT COMMENT 'drop partition'", ""),
            ("ALTER TABLE t ADD PARTITION (PARTITION p VALUES LESS THAN (1))", ""),
            ("DROP /*!40005 TEMPORARY */ TABLE IF EXISTS t", "none"),
            ("rename /* gh-ost */ table `d`.`t` to `d`.`_t_del`, `d`.`_t_gho` to `d`.`t`", "none"),
            ("RENAME TABLE t TO _t_old, __t_new TO t", "none"),
            ("RENAME TABLE t TO t_old, t_new TO t", "d.t d.t_old d.t_new d.t"),
            ("SET STATEMENT max_statement_time=60 FOR ALTER TABLE t TRUNCATE PARTITION p", "d.t"),
            ("RENAME USER a TO b", ""),
            ("ALTER TABLE '", ""),
        ] {
            let spell = |truncated| match truncated {
                Truncated::Table(name) => name,
                Truncated::Database(name) => format!("{name}.*"),
            };
            let found = truncated_by(sql, "d").map(|found| Vec::from_iter(found.into_iter().map(spell)).join(" "));
            assert_eq!(found.as_deref().unwrap_or("none"), expected, "{sql}");
        }
    }
}
