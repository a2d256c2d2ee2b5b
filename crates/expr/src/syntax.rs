//! HiveQL's spelling: its dialect, its limits, and errors that point into the text.

use std::cell::Cell;
use std::ops::ControlFlow;

use landfall_core::error::{Error, Result};
use landfall_core::record::text::shorten;
use sqlparser::ast::{BinaryOperator, Expr, Ident, Query, Spanned, UnaryOperator, Visit, Visitor};
use sqlparser::dialect::{Dialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

const MAX_LENGTH: usize = 64 << 10;
/// Of brackets, calls and CASEs.
const MAX_NESTING: usize = 50;
/// Of the tree, in which each operator of a chain is one level. Evaluation recurses this deep.
const MAX_DEPTH: usize = 250;
/// The parser's frames are large, and it builds a chain of any depth before that can be refused.
const STACK_SIZE: usize = 64 << 20;

/// An error, and the place in the text that it is about.
pub struct Mistake {
    error: Error,
    at: Location,
}

impl Mistake {
    pub fn new(error: Error, part: &Expr) -> Self {
        Self { error, at: part.span().start }
    }

    /// The message, then the line at fault with a caret under the place.
    fn show(self, sql: &str) -> Error {
        let line = sql.lines().nth((self.at.line as usize).saturating_sub(1)).unwrap_or_default().replace('\t', " ");
        let column = (self.at.column as usize).saturating_sub(1);
        let skipped = column.saturating_sub(60).max(line.len() - line.trim_start_matches(' ').len()).min(column);
        let excerpt = shorten(&line.chars().skip(skipped).collect::<String>(), 100);
        Error::setup(format_args!("{}\n    {excerpt}\n    {}^", self.error, " ".repeat(column - skipped)))
    }
}

/// Parses an expression, and hands its tree to `plan`.
pub fn with_expression<T: Send>(sql: &str, plan: impl FnOnce(&Expr) -> Result<T, Mistake> + Send) -> Result<T> {
    with_tree(sql, false, |tree, _| plan(tree))
}

/// [`with_expression`], for one that may be followed by a name.
pub fn with_item<T: Send>(
    sql: &str,
    plan: impl FnOnce(&Expr, Option<String>) -> Result<T, Mistake> + Send,
) -> Result<T> {
    with_tree(sql, true, plan)
}

fn with_tree<T: Send>(
    sql: &str,
    named: bool,
    plan: impl FnOnce(&Expr, Option<String>) -> Result<T, Mistake> + Send,
) -> Result<T> {
    if sql.trim().is_empty() {
        return Err(Error::setup("the expression is empty"));
    } else if sql.len() > MAX_LENGTH {
        return Err(Error::setup("the expression is longer than 64 KiB; spread it over several bolts"));
    }
    let work = || parse(sql, named).and_then(|(tree, name)| plan(&tree, name)).map_err(|mistake| mistake.show(sql));
    std::thread::scope(|scope| {
        let planner = std::thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, work);
        let planner = planner.map_err(|error| Error::halt(format_args!("cannot start a thread: {error}")))?;
        planner.join().unwrap_or_else(|_| Err(Error::halt("internal error while planning an expression")))
    })
}

/// Whether `text`, read as SQL, has the name outside its strings and comments.
pub fn has_name(text: &str, name: &str) -> bool {
    let dialect = HiveQl { attempts_left: Cell::new(0) };
    let tokens = Tokenizer::new(&dialect, text).with_unescape(false).tokenize().unwrap_or_default();
    tokens.iter().any(|token| matches!(token, Token::Word(word) if word.value.trim().eq_ignore_ascii_case(name)))
}

fn parse(sql: &str, named: bool) -> Result<(Expr, Option<String>), Mistake> {
    let dialect = HiveQl { attempts_left: Cell::new(1000 + 4 * sql.len()) };
    let tokens = Tokenizer::new(&dialect, sql).with_unescape(false).tokenize_with_location();
    let tokens =
        tokens.map_err(|error| Mistake { error: Error::setup(uncapitalise(&error.message)), at: error.location })?;
    let end = tokens.last().map_or(Location::new(1, 1), |token| token.span.end);
    check_numbers(&tokens)?;
    check_brackets(&tokens).map_err(|error| locate(error, end))?;
    let mut parser = Parser::new(&dialect).with_recursion_limit(MAX_NESTING + 2).with_tokens_with_locations(tokens);
    let mut read = || {
        let tree = parser.parse_expr()?;
        check_depth(&tree)?;
        let has_name =
            named && (parser.parse_keyword(Keyword::AS) || matches!(parser.peek_token().token, Token::Word(_)));
        let alias = has_name.then(|| parser.parse_identifier()).transpose()?;
        match parser.peek_token() {
            rest if rest.token == Token::EOF => Ok((tree, alias.as_ref().map(name))),
            rest if sql.trim_start().to_lowercase().starts_with("where ") => {
                parser.expected("the condition without the word WHERE", rest)
            }
            rest => parser.expected("the end of the expression", rest),
        }
    };
    read().map_err(|error| locate(error, end))
}

/// The parser would take the `Y` of Hive's `100Y` for a name.
fn check_numbers(tokens: &[TokenWithSpan]) -> Result<(), Mistake> {
    for pair in tokens.windows(2) {
        if let (number @ Token::Number(..), Token::Word(word)) = (&pair[0].token, &pair[1].token) {
            let advice = "use CAST to give it a type, or a space to set a word apart";
            let error = Error::setup(format_args!("`{number}{word}` is not a number; {advice}"));
            return Err(Mistake { error, at: pair[0].span.start });
        }
    }
    Ok(())
}

/// The parser limits the nesting of expressions, but not that of types.
fn check_brackets(tokens: &[TokenWithSpan]) -> Result<(), ParserError> {
    let (mut depth, mut after_array) = (0_usize, false);
    for token in tokens {
        match &token.token {
            Token::Whitespace(_) => continue,
            Token::LParen => depth += 1,
            Token::Lt if after_array => depth += 1,
            Token::RParen => depth = depth.saturating_sub(1),
            _ => {}
        }
        after_array = matches!(&token.token, Token::Word(word) if word.keyword == Keyword::ARRAY);
        if depth > MAX_NESTING {
            return Err(ParserError::RecursionLimitExceeded);
        }
    }
    Ok(())
}

/// Refuses a tree that is not safe to recurse over.
fn check_depth(tree: &Expr) -> Result<(), ParserError> {
    tree.visit(&mut Depth(0)).break_value().map_or(Ok(()), |message| Err(ParserError::ParserError(message)))
}

/// The parser tells the place only in its message, and not at all when that is the `end`.
fn locate(error: ParserError, end: Location) -> Mistake {
    let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = error else {
        let error = Error::setup(format_args!("the expression nests more than {MAX_NESTING} deep, or is not closed"));
        return Mistake { error, at: Location::new(1, 1) };
    };
    let placed = message.rsplit_once(" at Line: ").and_then(|(message, place)| {
        let (line, column) = place.split_once(", Column: ")?;
        Some((message, Location::new(line.parse().ok()?, column.parse().ok()?)))
    });
    let (message, at) = placed.unwrap_or((&message, end));
    let message =
        message.replace("Expected:", "expected").replace("found: EOF", "found the end").replace("found:", "found");
    let message = uncapitalise(&message).replace("no infix parser for token Overlap", "`&&` is no operator; write AND");
    Mistake { error: Error::setup(message), at }
}

fn uncapitalise(message: &str) -> String {
    let mut chars = message.chars();
    chars.next().map(|first| first.to_ascii_lowercase()).into_iter().chain(chars).collect()
}

struct Depth(usize);

impl Visitor for Depth {
    type Break = String;

    fn pre_visit_query(&mut self, _: &Query) -> ControlFlow<String> {
        ControlFlow::Break("a subquery is not supported in an expression".to_owned())
    }

    fn pre_visit_expr(&mut self, _: &Expr) -> ControlFlow<String> {
        self.0 += 1;
        if self.0 > MAX_DEPTH {
            let advice = "use IN for a list of values, or spread it over several bolts";
            return ControlFlow::Break(format!("the expression is more than {MAX_DEPTH} operators deep; {advice}"));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<String> {
        self.0 -= 1;
        ControlFlow::Continue(())
    }
}

/// The parser's own Hive dialect reads `"text"` as a name, and knows no backslashes.
#[derive(Debug)]
struct HiveQl {
    /// The parser backtracks, which on malformed input takes time exponential in the nesting.
    attempts_left: Cell<usize>,
}

impl Dialect for HiveQl {
    fn is_delimited_identifier_start(&self, c: char) -> bool {
        c == '`'
    }

    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_alphanumeric() || c == '_'
    }

    fn supports_string_literal_backslash_escape(&self) -> bool {
        true
    }

    fn supports_bang_not_operator(&self) -> bool {
        true
    }

    fn supports_comma_separated_trim(&self) -> bool {
        true
    }

    fn require_interval_qualifier(&self) -> bool {
        true
    }

    /// A mistake after one of these is reported, and not read again with the word as a name.
    fn is_reserved_for_identifier(&self, word: Keyword) -> bool {
        matches!(word, Keyword::CASE | Keyword::CAST | Keyword::TRY_CAST | Keyword::NOT)
    }

    /// In Hive, `^` binds more tightly than `*`, and `||` less tightly than `+`.
    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        match parser.peek_token_ref().token {
            Token::Caret => Some(Ok(self.prec_value(Precedence::MulDivModOp) + 1)),
            Token::StringConcat => Some(Ok(self.prec_value(Precedence::PlusMinus) - 1)),
            _ => None,
        }
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        self.attempts_left.update(|left| left.saturating_sub(1));
        let op = match parser.peek_token_ref().token {
            _ if self.attempts_left.get() == 0 => return Some(Err(ParserError::RecursionLimitExceeded)),
            Token::Minus => UnaryOperator::Minus,
            Token::Tilde => UnaryOperator::BitwiseNot,
            _ => return None,
        };
        // These bind more tightly still than `^`.
        parser.advance_token();
        let operand = parser.parse_subexpr(self.prec_value(Precedence::MulDivModOp) + 1);
        Some(operand.map(|operand| Expr::UnaryOp { op, expr: Box::new(operand) }))
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Result<Expr, ParserError>> {
        parser.parse_keyword(Keyword::DIV).then(|| {
            check_depth(left)?;
            let right = Box::new(parser.parse_subexpr(precedence)?);
            Ok(Expr::BinaryOp { left: Box::new(left.clone()), op: BinaryOperator::MyIntegerDivide, right })
        })
    }
}

pub fn name(identifier: &Ident) -> String {
    identifier.value.replace("``", "`")
}
