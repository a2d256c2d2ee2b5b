//! A pull scanner for JSON (RFC 8259), and for the `NaN` and `Infinity` that Python writes. It leaves numbers as they
//! were written, so that decimals stay exact, and unescapes a string only on request.

use std::borrow::Cow;

use landfall_core::record::text::excerpt;

use super::plain;
use crate::decode::fault::Fault;
use crate::runs;

/// Also for values that are skipped, since skipping recurses.
const MAX_DEPTH: usize = 64;

#[derive(Clone, Copy)]
pub enum Token<'a> {
    Null,
    /// A number, `true` or `false`.
    Literal(&'a str),
    Text(Quoted<'a>),
    /// Read on with [`Scanner::next_item`].
    Array,
    /// Read on with [`Scanner::next_key`].
    Object,
}

/// What stood between two quotes.
#[derive(Clone, Copy)]
pub struct Quoted<'a> {
    raw: &'a str,
    escaped: bool,
}

#[derive(Clone)]
pub struct Scanner<'a> {
    text: &'a str,
    at: usize,
    depth: usize,
    /// Whether the last token opened an array or an object, so that no comma is due.
    opened: bool,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0, depth: 0, opened: false }
    }

    #[inline(always)]
    pub fn token(&mut self) -> Result<Token<'a>, Fault> {
        match self.peek() {
            Some(b'"') => self.string().map(Token::Text),
            Some(b'-' | b'0'..=b'9') => self.number().map(Token::Literal),
            Some(b'{') => self.open(Token::Object),
            Some(b'[') => self.open(Token::Array),
            Some(b't') if self.eat_word("true") => Ok(Token::Literal("true")),
            Some(b'f') if self.eat_word("false") => Ok(Token::Literal("false")),
            Some(b'n') if self.eat_word("null") => Ok(Token::Null),
            _ => self.not_finite().map(Token::Literal),
        }
    }

    #[cold]
    fn not_finite(&mut self) -> Result<&'a str, Fault> {
        ["NaN", "Infinity"].into_iter().find(|word| self.eat_word(word)).ok_or_else(|| self.expected("a value"))
    }

    /// Whether the array goes on.
    #[inline]
    pub fn next_item(&mut self) -> Result<bool, Fault> {
        self.goes_on(b']', "`,` or `]`")
    }

    #[inline(always)]
    pub fn next_key(&mut self) -> Result<Option<Quoted<'a>>, Fault> {
        if !self.goes_on(b'}', "`,` or `}`")? {
            return Ok(None);
        }
        if self.peek() != Some(b'"') {
            return Err(self.expected("a key in double quotes"));
        }
        let key = self.string()?;
        if self.peek() != Some(b':') {
            return Err(self.expected("`:`"));
        }
        self.at += 1;
        Ok(Some(key))
    }

    /// As `next_key`, and also gives all that it passed.
    pub fn next_spelled_key(&mut self) -> Result<Option<(Quoted<'a>, &'a str)>, Fault> {
        let start = self.at;
        Ok(self.next_key()?.map(|key| (key, &self.text[start..self.at])))
    }

    #[inline(always)]
    pub(super) fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    /// Goes on at `rest`, to which a short cut has come within the same object.
    #[inline(always)]
    pub(super) fn resume(&mut self, rest: &[u8]) {
        let at = self.text.len() - rest.len();
        (self.at, self.opened) = (at, self.opened && at == self.at);
    }

    #[inline(always)]
    pub fn skip_value(&mut self) -> Result<(), Fault> {
        match self.token()? {
            token @ (Token::Array | Token::Object) => self.whole(token).map(drop),
            _ => Ok(()),
        }
    }

    /// The text of the array or object that `token` has just opened.
    pub fn whole(&mut self, token: Token<'a>) -> Result<&'a str, Fault> {
        let start = self.at - 1;
        while if matches!(token, Token::Array) { self.next_item()? } else { self.skip_to_other_value()? } {
            self.skip_value()?;
        }
        Ok(&self.text[start..self.at])
    }

    /// Passes the members that are plain, and the key of the next, if there is one.
    #[inline(always)]
    fn skip_to_other_value(&mut self) -> Result<bool, Fault> {
        let (mut rest, mut is_first) = (self.rest(), self.opened);
        while plain::skip_member(&mut rest, is_first).is_some() {
            is_first = false;
        }
        self.resume(rest);
        Ok(self.next_key()?.is_some())
    }

    /// The text of the next value.
    pub fn spelled_value(&mut self) -> Result<&'a str, Fault> {
        self.peek();
        let start = self.at;
        self.skip_value().map(|()| &self.text[start..self.at])
    }

    /// Whether another value follows those at the top, after white space or a comma.
    pub fn next_at_top(&mut self) -> bool {
        self.peek();
        self.eat(b",");
        self.peek().is_some()
    }

    pub fn finish(&mut self) -> Result<(), Fault> {
        self.peek().map_or(Ok(()), |_| Err(self.expected("nothing more")))
    }

    #[inline]
    fn byte(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    /// The next byte that is not white space.
    #[inline]
    pub fn peek(&mut self) -> Option<u8> {
        while let Some(b' ' | b'\t' | b'\r' | b'\n') = self.byte() {
            self.at += 1;
        }
        self.byte()
    }

    #[inline]
    fn eat(&mut self, any_of: &[u8]) -> bool {
        let found = self.byte().is_some_and(|byte| any_of.contains(&byte));
        self.at += usize::from(found);
        found
    }

    #[inline]
    fn eat_word(&mut self, word: &str) -> bool {
        let found = self.rest().starts_with(word.as_bytes());
        self.at += if found { word.len() } else { 0 };
        found
    }

    fn open(&mut self, token: Token<'a>) -> Result<Token<'a>, Fault> {
        if self.depth == MAX_DEPTH {
            return Err(Fault::new(format_args!("arrays and objects nest more than {MAX_DEPTH} deep")));
        }
        (self.at, self.depth, self.opened) = (self.at + 1, self.depth + 1, true);
        Ok(token)
    }

    #[inline(always)]
    fn goes_on(&mut self, closer: u8, expected: &str) -> Result<bool, Fault> {
        let first = std::mem::take(&mut self.opened);
        if self.peek() == Some(closer) {
            (self.at, self.depth) = (self.at + 1, self.depth - 1);
            Ok(false)
        } else if first || self.eat(b",") {
            Ok(true)
        } else {
            Err(self.expected(expected))
        }
    }

    #[inline(always)]
    fn number(&mut self) -> Result<&'a str, Fault> {
        let start = self.at;
        self.eat(b"-");
        if !self.eat(b"0")
            && let Err(fault) = self.digits()
        {
            return if self.eat_word("Infinity") { Ok("-Infinity") } else { Err(fault) };
        }
        if let Some(b'.' | b'e' | b'E') = self.byte() {
            self.fraction_and_exponent()?;
        }
        Ok(&self.text[start..self.at])
    }

    #[inline(never)]
    fn fraction_and_exponent(&mut self) -> Result<(), Fault> {
        if self.eat(b".") {
            self.digits()?;
        }
        if self.eat(b"eE") {
            self.eat(b"+-");
            self.digits()?;
        }
        Ok(())
    }

    #[inline(always)]
    fn digits(&mut self) -> Result<(), Fault> {
        let count = runs::digits(self.rest());
        self.at += count;
        if count == 0 { Err(self.expected("a digit")) } else { Ok(()) }
    }

    #[inline(always)]
    fn string(&mut self) -> Result<Quoted<'a>, Fault> {
        self.at += 1;
        let (start, mut escaped) = (self.at, false);
        loop {
            self.at += runs::plain_text(self.rest());
            if self.eat(b"\"") {
                return Ok(Quoted { raw: &self.text[start..self.at - 1], escaped });
            }
            self.escape()?;
            escaped = true;
        }
    }

    #[inline(never)]
    fn escape(&mut self) -> Result<(), Fault> {
        if !self.eat(b"\\") {
            return Err(self.expected("a closing quote"));
        }
        let valid = self.eat(b"\"\\/bfnrt") || (self.eat(b"u") && (0..4).all(|_| self.eat(b"0123456789abcdefABCDEF")));
        if valid { Ok(()) } else { Err(self.expected("an escape such as `\\\\` or `\\u00e9`")) }
    }

    #[cold]
    fn expected(&self, what: &str) -> Fault {
        let rest = &self.text[self.at..];
        let found = if rest.is_empty() { "the end".to_owned() } else { format!("`{}`", excerpt(rest)) };
        Fault::new(format_args!("invalid JSON at byte {}: expected {what}, found {found}", self.at))
    }
}

impl<'a> Quoted<'a> {
    pub fn into_text(self) -> Cow<'a, str> {
        if self.escaped { unescape(self.raw, &mut String::new()).to_owned().into() } else { self.raw.into() }
    }

    #[inline(always)]
    pub fn text<'s>(self, scratch: &'s mut String) -> &'s str
    where
        'a: 's,
    {
        if self.escaped { unescape(self.raw, scratch) } else { self.raw }
    }
}

/// The scanner has checked the form of each escape. Half of a surrogate pair, which is left where a program has cut its
/// text in an emoji, becomes U+FFFD.
#[inline(never)]
fn unescape<'s>(mut rest: &str, text: &'s mut String) -> &'s str {
    let unit = |rest: &mut &str| {
        let (hex, after) = rest.strip_prefix("\\u")?.split_at_checked(4)?;
        *rest = after;
        u16::from_str_radix(hex, 16).ok()
    };
    text.clear();
    while let Some(backslash) = memchr::memchr(b'\\', rest.as_bytes()) {
        text.push_str(&rest[..backslash]);
        rest = &rest[backslash..];
        if rest.starts_with("\\u") {
            let units = char::decode_utf16(std::iter::from_fn(|| unit(&mut rest)));
            text.extend(units.map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)));
            continue;
        }
        text.push(match rest.as_bytes()[1] {
            b'b' => '\u{8}',
            b'f' => '\u{c}',
            b'n' => '\n',
            b'r' => '\r',
            b't' => '\t',
            itself => itself.into(),
        });
        rest = &rest[2..];
    }
    text.push_str(rest);
    text
}
