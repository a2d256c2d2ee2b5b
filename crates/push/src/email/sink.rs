//! Sends rows as mail, at least once. Those that come close together share one digest.
//!
//! The subject is the only header that holds a row's text, and that loses its control characters.

use std::num::NonZeroU16;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{Array, ArrayRef, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use landfall_api::Client;
use landfall_api::claims::Claim;
use landfall_api::sink::{ConsumerGroup, Guarantee, Identity, Input, Sink, SinkPlan};
use landfall_api::writer::{CommitKind, Due, Sent, Writer};
use landfall_core::config::Interval;
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::{Account, Positions, Reads, Rows};
use landfall_expr::{Selection, Template};
use landfall_formats::encode::as_text;
use lettre::Message;
use lettre::message::Mailbox;
use lettre::message::header::ContentType;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::Instant;

use super::digest::{Digest, Mail};
use super::smtp::{Refusal, Smtp};
use crate::row_ids::message_id;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// `name@host`, or `Name <name@host>`.
    from: String,
    /// The recipients, written like `from`.
    to: Vec<String>,
    /// A template, with `{field}` and `{field:%Y}`. A digest has that of its first row. Control characters become
    /// spaces, and it is cut at 200 characters.
    subject: String,
    /// A template for each row's plain text, which is cut at 10,000 characters; by default, a line for each of the
    /// sink's `fields`.
    body: Option<String>,
    /// The rows that reach a worker within this time of the first share its mail.
    #[serde(default = "default_digest")]
    digest: Interval,
    /// A digest shows this many rows, or 1 MiB, and only counts the rest.
    #[serde(default = "default_max_rows")]
    max_rows: NonZeroU16,
}

fn default_digest() -> Interval {
    Interval::secs(10)
}

fn default_max_rows() -> NonZeroU16 {
    const { NonZeroU16::new(1000).unwrap() }
}

impl Config {
    pub fn plan(self, input: &Input<'_>, smtp: Client<Smtp>) -> Result<Box<dyn SinkPlan>> {
        let mailbox = |text: &String| {
            let mistake = || Error::setup(format_args!("{text:?} is not an address such as `Ann <ann@example.org>`"));
            text.trim().parse().ok().filter(|_| !text.trim().contains(char::is_control)).ok_or_else(mistake)
        };
        let (from, to) =
            (mailbox(&self.from).at("from")?, self.to.iter().map(mailbox).collect::<Result<Vec<_>>>().at("to")?);
        if to.is_empty() {
            return Err(Error::setup("to: list at least one address"));
        }
        let body = match (&self.body, input.fields) {
            (Some(_), Some(_)) => return Err(Error::setup("body: set either `body` or `fields`")),
            (Some(body), None) => Body::Template(Template::plan(body, input.schema).at("body")?),
            (None, _) => Body::Fields(input.selection()?),
        };
        let fields = ["subject", "text"].map(|name| Field::new(name, DataType::Utf8, true));
        Ok(Box::new(EmailPlan {
            smtp,
            subject: Template::plan(&self.subject, input.schema).at("subject")?,
            body,
            schema: Arc::new(Schema::new(fields.to_vec())),
            settings: Arc::new(MailSettings { from, to, digest: self.digest, max_rows: self.max_rows.get().into() }),
        }))
    }
}

struct EmailPlan {
    smtp: Client<Smtp>,
    subject: Template,
    body: Body,
    schema: SchemaRef,
    settings: Arc<MailSettings>,
}

enum Body {
    Template(Template),
    Fields(Selection),
}

struct MailSettings {
    from: Mailbox,
    to: Vec<Mailbox>,
    digest: Interval,
    max_rows: usize,
}

impl SinkPlan for EmailPlan {
    fn describe(&self) -> String {
        format!("mail to {}", Vec::from_iter(self.settings.to.iter().map(|to| to.email.to_string())).join(", "))
    }

    fn output(&self) -> Option<String> {
        Some(format!("email {}", Vec::from_iter(self.settings.to.iter().map(|to| to.email.to_string())).join(" ")))
    }

    fn guarantee(&self) -> Guarantee {
        Guarantee::AtLeastOnce
    }

    fn reads(&self) -> Reads {
        let body = match &self.body {
            Body::Template(template) => template.reads(),
            Body::Fields(selection) => selection.reads(),
        };
        body.and(&self.subject.reads())
    }

    fn prepare(&self, rows: &Rows, account: &mut Account) -> Result<Rows> {
        let fill = |value: Option<&str>, text: &mut String| text.push_str(value.unwrap_or("NULL"));
        let (rows, texts) = match &self.body {
            Body::Template(template) => (rows.clone(), template.render(rows, fill)?),
            Body::Fields(selection) => {
                let (selected, input) = selection.apply_beside(rows, account)?;
                (input, field_lines(&selected)?)
            }
        };
        let columns: Vec<ArrayRef> = vec![Arc::new(self.subject.render(&rows, fill)?), Arc::new(texts)];
        rows.with_columns(self.schema.clone(), columns)
    }

    fn bind(&self, identity: Identity) -> Result<Box<dyn Sink>> {
        Ok(Box::new(Mailer { smtp: self.smtp.clone()?, settings: self.settings.clone(), identity }))
    }
}

/// For each row, a line `name: value` for each field.
fn field_lines(rows: &Rows) -> Result<StringArray> {
    let columns: Vec<StringArray> = rows.columns.columns().iter().map(as_text).collect::<Result<_>>()?;
    let lines = |row: usize| {
        let mut lines = String::new();
        for (field, values) in rows.columns.schema_ref().fields().iter().zip(&columns) {
            lines.extend([
                field.name().as_str(),
                ": ",
                if values.is_null(row) { "NULL" } else { values.value(row) },
                "\n",
            ]);
        }
        lines
    };
    Ok(StringArray::from_iter_values((0..rows.len()).map(lines)))
}

#[derive(Clone)]
struct Mailer {
    smtp: Arc<Smtp>,
    settings: Arc<MailSettings>,
    identity: Identity,
}

impl Mailer {
    async fn send(&self, Mail { subject, text }: Mail) -> Result<Option<Refusal>> {
        let Self { smtp, settings, identity } = self;
        let id = format!("<{}@{}>", message_id(identity, text.as_bytes()), settings.from.email.domain());
        let mail = Message::builder().from(settings.from.clone()).subject(subject).message_id(Some(id));
        let mail = settings.to.iter().fold(mail, |mail, to| mail.to(to.clone())).header(ContentType::TEXT_PLAIN);
        smtp.send(mail.body(text.trim_end().to_owned()).map_err(Error::halt)?).await
    }
}

#[async_trait(?Send)]
impl Sink for Mailer {
    async fn probe(&self) -> Result<String> {
        self.smtp.greet().await.map(|()| "the server answers; no mail was sent".to_owned())
    }

    async fn open(&self, claim: &Claim, _: &Rc<dyn ConsumerGroup>) -> Result<(Box<dyn Writer>, Positions)> {
        self.probe().await?;
        Ok((Box::new(MailWriter { mailer: self.clone(), digest: None, since: None }), claim.copy.clone()))
    }
}

struct MailWriter {
    mailer: Mailer,
    digest: Option<Digest>,
    /// When the first row since the last commit came.
    since: Option<Instant>,
}

#[async_trait(?Send)]
impl Writer for MailWriter {
    async fn write(&mut self, rows: &Rows) -> Result<usize> {
        self.since.get_or_insert_with(Instant::now);
        self.digest.get_or_insert_default().add(rows, self.mailer.settings.max_rows)?;
        Ok(rows.len())
    }

    fn is_full(&self) -> bool {
        self.digest.as_ref().is_some_and(Digest::is_full)
    }

    fn interval(&self) -> Duration {
        self.mailer.settings.digest.0
    }

    fn due(&self) -> Option<Due> {
        Some(Due::commit(self.since? + self.interval()))
    }

    async fn send(&mut self) -> Result<Vec<Sent>> {
        let Some(digest) = self.digest.take() else { return Ok(Vec::new()) };
        digest.send(async |mail| self.mailer.send(mail).await).await
    }

    async fn commit(&mut self, _: &Positions, _: CommitKind) -> Result<()> {
        self.since = None;
        Ok(())
    }
}
