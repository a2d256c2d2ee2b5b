//! Reads Hive column lists into Arrow schemas.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};

use super::{LIMITED_TEXT, MAX_NESTING, SIMPLE_TYPES, map_of};
use crate::error::{Error, Locate, Result, suggest};

/// Reads a column list as it stands in a `CREATE TABLE`. Every column is nullable.
pub fn parse_columns(list: &str) -> Result<SchemaRef> {
    let mut parser = Parser { rest: list };
    let enclosed = parser.eat('(');
    let mut columns = Vec::new();
    while columns.is_empty() || !(parser.at_end() || parser.rest.starts_with(')')) {
        let name = parser.name("a column name", is_word)?;
        columns.push(parser.field(&name, 0).at(format_args!("column `{name}`"))?);
        if !(parser.eat(',') || parser.at_end() || parser.rest.starts_with(')')) {
            return Err(parser.expected(&format!("`,` after column `{name}`")));
        }
    }
    if enclosed {
        parser.expect(')')?;
    }
    parser.finish()?;
    Ok(Arc::new(Schema::new(distinct(columns)?)))
}

/// A column whose name and type come apart, as they do from the metastore.
pub fn parse_column(name: &str, hive_type: &str) -> Result<Field> {
    let mut parser = Parser { rest: hive_type };
    let field = parser.field(name, 0)?;
    parser.finish()?;
    Ok(field)
}

fn distinct(fields: Vec<Field>) -> Result<Fields> {
    let mut seen = HashSet::new();
    match fields.iter().find(|field| !seen.insert(field.name().to_lowercase())) {
        Some(again) => Err(Error::setup(format_args!("`{}` is named twice; letter case does not count", again.name()))),
        None => Ok(fields.into()),
    }
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    /// A type and its optional comment, inside `depth` others.
    fn field(&mut self, name: &str, depth: usize) -> Result<Field> {
        if depth > MAX_NESTING {
            return Err(Error::setup(format_args!("types nest more than {MAX_NESTING} deep; flatten some")));
        }
        let mut metadata = HashMap::new();
        let keyword = self.take_while(is_word).to_lowercase();
        let data_type = match keyword.as_str() {
            "varchar" | "char" => {
                self.expect('(')?;
                let length = self.number("a length", 1, if keyword == "char" { 255 } else { 65_535 })?;
                self.expect(')')?;
                metadata.insert(LIMITED_TEXT.to_owned(), format!("{keyword}({length})"));
                DataType::Utf8
            }
            "double" if self.eat_keyword("precision") => DataType::Float64,
            "decimal" | "dec" | "numeric" => self.decimal()?,
            "array" => self.array(depth + 1)?,
            "map" => self.map(depth + 1)?,
            "struct" => self.members(depth + 1)?,
            "uniontype" => return Err(Error::setup("UNIONTYPE is not supported; use a STRUCT of the alternatives")),
            "timestamp" if self.eat_keyword("with") => {
                return Err(Error::setup("TIMESTAMP WITH LOCAL TIME ZONE is not supported; use TIMESTAMP, in UTC"));
            }
            "" => return Err(self.expected("a type, as in `id BIGINT`")),
            other => simple_type(other)?,
        };
        if self.eat_keyword("comment") {
            self.skip_string()?;
        }
        Ok(Field::new(name, data_type, true).with_metadata(metadata))
    }

    fn decimal(&mut self) -> Result<DataType> {
        if !self.eat('(') {
            return Ok(DataType::Decimal128(10, 0));
        }
        let precision = self.number("a precision", 1, 38)?;
        let scale = if self.eat(',') { self.number("a scale", 0, precision)? } else { 0 };
        self.expect(')')?;
        Ok(DataType::Decimal128(precision as u8, scale as i8))
    }

    fn array(&mut self, depth: usize) -> Result<DataType> {
        self.expect('<')?;
        let item = self.field("", depth)?;
        self.expect('>')?;
        Ok(DataType::new_list(item.data_type().clone(), true))
    }

    fn map(&mut self, depth: usize) -> Result<DataType> {
        self.expect('<')?;
        let key = self.field("", depth)?;
        if key.data_type().is_nested() {
            return Err(Error::setup("the key of a MAP cannot be an ARRAY, MAP or STRUCT"));
        }
        self.expect(',')?;
        let value = self.field("", depth)?;
        self.expect('>')?;
        Ok(map_of(key.data_type().clone(), value.data_type().clone()))
    }

    fn members(&mut self, depth: usize) -> Result<DataType> {
        self.expect('<')?;
        let mut members = Vec::new();
        loop {
            // The metastore spells such names without backticks.
            let name = self.name("a member name", |c| is_word(c) || " .$".contains(c))?;
            if !self.eat(':') {
                return Err(self.expected(&format!("`:` and a type after member `{name}`")));
            }
            members.push(self.field(&name, depth)?);
            let comma = self.eat(',');
            if self.eat('>') {
                return Ok(DataType::Struct(distinct(members)?));
            } else if !comma {
                return Err(self.expected("`,` or `>`"));
            }
        }
    }

    /// A run of `bare` characters, or anything in backticks, where two stand for one.
    fn name(&mut self, what: &str, bare: fn(char) -> bool) -> Result<String> {
        let mut parts = Vec::new();
        self.skip_blanks();
        while let Some(quoted) = self.rest.strip_prefix('`') {
            let (part, rest) = quoted.split_once('`').ok_or_else(|| self.expected("a closed pair of backticks"))?;
            parts.push(part);
            self.rest = rest;
        }
        let name = if parts.is_empty() { self.take_while(bare).trim_end().to_owned() } else { parts.join("`") };
        if name.is_empty() { Err(self.expected(what)) } else { Ok(name) }
    }

    fn number(&mut self, what: &str, least: u32, most: u32) -> Result<u32> {
        let mut ahead = Parser { rest: self.rest };
        let number = ahead.take_while(is_word).parse().ok().filter(|number| (least..=most).contains(number));
        let number = number.ok_or_else(|| self.expected(&format!("{what} from {least} to {most}")))?;
        *self = ahead;
        Ok(number)
    }

    fn skip_string(&mut self) -> Result<()> {
        self.skip_blanks();
        let mut chars = self.rest.chars();
        if let Some(quote @ ('\'' | '"')) = chars.next() {
            while let Some(c) = chars.next() {
                if c == '\\' || (c == quote && chars.as_str().starts_with(quote)) {
                    chars.next();
                } else if c == quote {
                    self.rest = chars.as_str();
                    return Ok(());
                }
            }
        }
        Err(self.expected("a comment between quotes"))
    }

    fn skip_blanks(&mut self) {
        loop {
            self.rest = self.rest.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
            let Some(comment) = self.rest.strip_prefix("--") else { return };
            self.rest = comment.trim_start_matches(|c| c != '\n');
        }
    }

    fn take_while(&mut self, wanted: fn(char) -> bool) -> &'a str {
        self.skip_blanks();
        let (taken, rest) = self.rest.split_at(self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn eat_keyword(&mut self, keyword: &str) -> bool {
        let mut ahead = Parser { rest: self.rest };
        let found = ahead.take_while(is_word).eq_ignore_ascii_case(keyword);
        if found {
            *self = ahead;
        }
        found
    }

    fn eat(&mut self, symbol: char) -> bool {
        self.skip_blanks();
        self.rest.strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, symbol: char) -> Result<()> {
        if self.eat(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    fn at_end(&mut self) -> bool {
        self.skip_blanks();
        self.rest.is_empty()
    }

    fn finish(mut self) -> Result<()> {
        if self.at_end() { Ok(()) } else { Err(self.expected("nothing more")) }
    }

    fn expected(&self, what: &str) -> Error {
        match self.rest.trim_start().lines().next() {
            Some(line) => Error::setup(format_args!("expected {what}, found `{line:.30}`")),
            None => Error::setup(format_args!("expected {what}, found the end")),
        }
    }
}

fn simple_type(name: &str) -> Result<DataType> {
    let known = SIMPLE_TYPES.iter().find(|(simple, _)| *simple == name);
    known.map(|(_, data_type)| data_type.clone()).ok_or_else(|| {
        let others = ["varchar", "char", "decimal", "array", "map", "struct"];
        let advice = suggest(name, SIMPLE_TYPES.iter().map(|(name, _)| *name).chain(others));
        Error::setup(format_args!("`{name}` is not a Hive type; {advice}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::schema::{column_type, hive_type, max_chars};

    fn parse_type(hive_type: &str) -> Result<DataType> {
        Ok(parse_column("", hive_type)?.data_type().clone())
    }

    fn spelled(list: &str) -> Vec<String> {
        let schema = parse_columns(list).unwrap();
        schema.fields().iter().map(|field| format!("{} {}", field.name(), column_type(field))).collect()
    }

    #[test]
    fn a_list_may_be_pasted_from_a_create_table() {
        let list = "\u{feff}(\r\n Id BigInt COMMENT 'it''s, \\'the\\' key', -- a, b\r\n `a``b c` Char (3),\r\n\
                    comment STRUCT< `X` : INT comment \"x\", y:VARCHAR(9), >,\r\n)";
        assert_eq!(spelled(list), ["Id bigint", "a`b c char(3)", "comment struct<x:int,y:varchar(9)>"]);
    }

    #[test]
    fn synonyms_get_the_metastores_spelling() {
        let list = "a INTEGER, b REAL, c DOUBLE PRECISION, d NUMERIC, e DEC(5),";
        assert_eq!(spelled(list), ["a int", "b float", "c double", "d decimal(10,0)", "e decimal(5,0)"]);
    }

    #[test]
    fn the_metastores_spelling_comes_back() {
        let nested = "map<date,array<struct<first name:char(2),at:timestamp,sum:decimal(38,38)>>>";
        for text in ["boolean", "tinyint", "smallint", "string", "binary", nested] {
            assert_eq!(hive_type(&parse_type(text).unwrap()), text);
        }
        assert_eq!(parse_type("map<string,binary>").unwrap(), map_of(DataType::Utf8, DataType::Binary));
        assert_eq!(hive_type(&DataType::UInt8), "UInt8");
    }

    #[test]
    fn text_keeps_its_limit() {
        let schema = parse_columns("a varchar(65535), b char(1), c string").unwrap();
        let limits: Vec<_> = schema.fields().iter().map(|field| max_chars(field)).collect();
        assert_eq!(limits, [Some(65_535), Some(1), None]);
    }

    #[test]
    fn mistakes_are_named() {
        for (list, message) in [
            (" ", "expected a column name, found the end"),
            ("a", "column `a`: expected a type, as in `id BIGINT`, found the end"),
            ("a strng", "column `a`: `strng` is not a Hive type; did you mean `string`?"),
            ("a int\nb int", "expected `,` after column `a`, found `b int`"),
            ("a int)", "expected nothing more, found `)`"),
            ("a int, A string", "`A` is named twice"),
            ("a struct<x:int,X:int>", "`X` is named twice"),
            ("a struct<x int>", "expected `:` and a type"),
            ("a decimal(5,6)", "expected a scale from 0 to 5, found `6)`"),
            ("a char(256)", "expected a length from 1 to 255"),
            ("a map<array<int>,int>", "the key of a MAP"),
            ("a uniontype<int,string>", "UNIONTYPE is not supported"),
            ("a timestamp with local time zone", "ZONE is not supported"),
            ("`a int", "a closed pair of backticks"),
            ("a int comment 'x", "a comment between quotes"),
        ] {
            let error = parse_columns(list).unwrap_err().to_string();
            assert!(error.contains(message), "{list}: {error}");
        }
    }

    #[test]
    fn nesting_has_a_limit() {
        let nested = |depth| parse_type(&format!("{}int{}", "array<".repeat(depth), ">".repeat(depth)));
        assert!(nested(MAX_NESTING).is_ok());
        for depth in [MAX_NESTING + 1, 100_000] {
            assert!(nested(depth).unwrap_err().to_string().contains("more than 32 deep"));
        }
    }
}
