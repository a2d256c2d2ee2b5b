//! A table in a REST catalog, which applies a commit's updates if its requirements hold.

use std::sync::Arc;

use async_trait::async_trait;
use landfall_core::error::Result;
use landfall_net::http::Reply;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::contract::{Catalog, NewTable, Table};
use super::rest_client::Rest;
use crate::hive::metastore::TableName;
use crate::iceberg::spec::{MAIN, Metadata, Update};

pub struct RestCatalog {
    pub rest: Arc<Rest>,
    /// It has no character that a path would have to escape.
    pub name: TableName,
}

impl RestCatalog {
    fn path(&self) -> String {
        format!("namespaces/{}/tables/{}", self.name.database, self.name.name)
    }

    fn table_in(&self, attempt: &str, reply: &Reply) -> Result<Option<Arc<Table>>> {
        #[derive(Deserialize)]
        struct Loaded<'a> {
            #[serde(rename = "metadata-location")]
            pointer: Option<String>,
            #[serde(borrow)]
            metadata: &'a RawValue,
        }
        match (reply.status.as_u16(), serde_json::from_str::<Loaded<'_>>(&reply.body)) {
            (200, Ok(Loaded { pointer, metadata })) => Ok(Some(Arc::new(Table {
                metadata: Metadata::parse(metadata.get().as_bytes())?,
                pointer: pointer.unwrap_or_default(),
            }))),
            (404 | 409, _) => Ok(None),
            _ => Err(self.rest.failure(attempt, reply)),
        }
    }
}

#[async_trait(?Send)]
impl Catalog for RestCatalog {
    async fn describe(&self) -> Result<String> {
        Ok(self.rest.label())
    }

    async fn load(&self) -> Result<Option<Arc<Table>>> {
        self.table_in("load the table", &self.rest.call(&self.path(), None).await?)
    }

    async fn create(&self, NewTable { schema, spec, properties, location }: &NewTable) -> Result<()> {
        let TableName { database, name } = &self.name;
        let mut request = json!({"name": name, "schema": schema, "partition-spec": spec, "properties": properties});
        request["properties"]["format-version"] = "2".into();
        if let Some(location) = location {
            request["location"] = location.as_str().into();
        }
        let create = async || self.rest.call(&format!("namespaces/{database}/tables"), Some(&request)).await;
        let mut reply = create().await?;
        if reply.status == 404 {
            // If this fails, so does the next call.
            self.rest.call("namespaces", Some(&json!({"namespace": [database], "properties": {}}))).await?;
            reply = create().await?;
        }
        // Losing a close race may give any error.
        if reply.status.is_success() || self.load().await?.is_some() {
            return Ok(());
        }
        Err(self.rest.failure("create the table", &reply))
    }

    async fn commit(&self, base: &Table, updates: &[Update]) -> Result<Option<Arc<Table>>> {
        let table = &base.metadata;
        let is_at =
            |name: &str, id: Option<i64>| json!({"type": "assert-ref-snapshot-id", "ref": name, "snapshot-id": id});
        let mut requirements = vec![
            json!({"type": "assert-table-uuid", "uuid": table.table_uuid}),
            json!({"type": "assert-current-schema-id", "current-schema-id": table.current_schema_id}),
            is_at(MAIN, table.current_snapshot().map(|snapshot| snapshot.snapshot_id)),
        ];
        let mut actions: Vec<Value> = Vec::new();
        for update in updates {
            match update {
                Update::AddSchema(schema) => {
                    requirements.push(json!({"type": "assert-last-assigned-field-id", "last-assigned-field-id": table.last_column_id}));
                    let last_id = schema.walk().iter().map(|field| field.id).fold(table.last_column_id, i32::max);
                    actions.push(json!({"action": "add-schema", "schema": schema, "last-column-id": last_id}));
                    actions.push(json!({"action": "set-current-schema", "schema-id": -1}));
                }
                Update::AddSnapshot(snapshot) => {
                    let mut main = json!(table.main_at(snapshot.snapshot_id));
                    (main["action"], main["ref-name"]) = ("set-snapshot-ref".into(), MAIN.into());
                    actions.extend([json!({"action": "add-snapshot", "snapshot": snapshot}), main]);
                }
                Update::RemoveSnapshots(ids) => {
                    let others = table.refs.iter().filter(|(name, _)| *name != MAIN);
                    requirements.extend(others.map(|(name, other)| is_at(name, Some(other.snapshot_id))));
                    // Before Iceberg 1.9, a server takes only one id in each.
                    actions.extend(ids.iter().map(|id| json!({"action": "remove-snapshots", "snapshot-ids": [id]})));
                }
                Update::SetProperties(properties) => {
                    actions.push(json!({"action": "set-properties", "updates": properties}))
                }
            }
        }
        let request = json!({"requirements": requirements, "updates": actions});
        let reply = self.rest.call(&self.path(), Some(&request)).await?;
        // A commit to another branch takes a sequence number too, which some servers call a bad request.
        if reply.status == 400 && reply.body.contains("sequence number") {
            return Ok(None);
        }
        self.table_in("commit", &reply)
    }

    fn compares_properties(&self) -> bool {
        false
    }
}
