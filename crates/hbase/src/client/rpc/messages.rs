//! The messages of HBase's protocol, with only the fields that landfall uses. They have HBase's own names.

use prost::Message;

#[derive(Message)]
pub struct ConnectionHeader {
    #[prost(message, optional, tag = 1)]
    pub user: Option<UserInformation>,
    #[prost(string, required, tag = 2)]
    pub service_name: String,
    #[prost(string, optional, tag = 3)]
    pub cell_block_codec_class: Option<String>,
    #[prost(message, required, tag = 5)]
    pub version_info: VersionInfo,
}

#[derive(Message)]
pub struct UserInformation {
    #[prost(string, required, tag = 1)]
    pub effective_user: String,
}

#[derive(Message)]
pub struct VersionInfo {
    #[prost(string, required, tag = 1)]
    pub version: String,
    #[prost(string, required, tag = 2)]
    pub url: String,
    #[prost(string, required, tag = 3)]
    pub revision: String,
    #[prost(string, required, tag = 4)]
    pub user: String,
    #[prost(string, required, tag = 5)]
    pub date: String,
    #[prost(string, required, tag = 6)]
    pub src_checksum: String,
}

#[derive(Message)]
pub struct RequestHeader {
    #[prost(uint32, required, tag = 1)]
    pub call_id: u32,
    #[prost(string, required, tag = 3)]
    pub method_name: String,
    #[prost(bool, required, tag = 4)]
    pub request_param: bool,
    #[prost(message, optional, tag = 5)]
    pub cell_block_meta: Option<CellBlockMeta>,
    #[prost(uint32, required, tag = 6)]
    pub priority: u32,
    /// In milliseconds.
    #[prost(uint32, required, tag = 7)]
    pub timeout: u32,
}

#[derive(Message)]
pub struct CellBlockMeta {
    #[prost(uint32, required, tag = 1)]
    pub length: u32,
}

#[derive(Message)]
pub struct ResponseHeader {
    #[prost(uint32, tag = 1)]
    pub call_id: u32,
    /// An `ExceptionResponse`, which begins as a pair does: with the class and the stack trace.
    #[prost(message, optional, tag = 2)]
    pub exception: Option<Pair>,
}

/// A `NameBytesPair`, a `BytesBytesPair` or a `TableName`, which is a namespace and a name.
#[derive(Clone, PartialEq, Message)]
pub struct Pair {
    #[prost(bytes, required, tag = 1)]
    pub name: Vec<u8>,
    #[prost(bytes, required, tag = 2)]
    pub value: Vec<u8>,
}

#[derive(Message)]
pub struct ServerName {
    #[prost(string, tag = 1)]
    pub host_name: String,
    #[prost(uint32, tag = 2)]
    pub port: u32,
}

/// ZooKeeper's `MetaRegionServer` and `Master`, and `GetActiveMasterResponse`.
#[derive(Message)]
pub struct HasServer {
    #[prost(message, optional, tag = 1)]
    pub server: Option<ServerName>,
}

#[derive(Message)]
pub struct GetMetaRegionLocationsResponse {
    #[prost(message, repeated, tag = 1)]
    pub meta_locations: Vec<RegionLocation>,
}

#[derive(Message)]
pub struct RegionLocation {
    #[prost(message, required, tag = 1)]
    pub region_info: RegionInfo,
    #[prost(message, optional, tag = 2)]
    pub server: Option<ServerName>,
}

#[derive(Message)]
pub struct RegionInfo {
    #[prost(bytes, tag = 3)]
    pub start_key: Vec<u8>,
    #[prost(bytes, tag = 4)]
    pub end_key: Vec<u8>,
    #[prost(bool, tag = 5)]
    pub offline: bool,
    #[prost(bool, tag = 6)]
    pub split: bool,
    #[prost(int32, tag = 7)]
    pub replica_id: i32,
}

#[derive(Message)]
pub struct RegionSpecifier {
    #[prost(int32, required, tag = 1)]
    pub kind: i32,
    #[prost(bytes, required, tag = 2)]
    pub value: Vec<u8>,
}

#[derive(Clone, Message)]
pub struct Column {
    #[prost(bytes, required, tag = 1)]
    pub family: Vec<u8>,
    #[prost(bytes, repeated, tag = 2)]
    pub qualifiers: Vec<Vec<u8>>,
}

#[derive(Message)]
pub struct Get {
    #[prost(bytes, required, tag = 1)]
    pub row: Vec<u8>,
    #[prost(message, repeated, tag = 2)]
    pub columns: Vec<Column>,
}

#[derive(Message)]
pub struct Scan {
    #[prost(message, repeated, tag = 1)]
    pub columns: Vec<Column>,
    #[prost(bytes, tag = 3)]
    pub start_row: Vec<u8>,
    #[prost(bytes, tag = 4)]
    pub stop_row: Vec<u8>,
    #[prost(bool, tag = 15)]
    pub reversed: bool,
}

#[derive(Message)]
pub struct ScanRequest {
    #[prost(message, required, tag = 1)]
    pub region: RegionSpecifier,
    #[prost(message, required, tag = 2)]
    pub scan: Scan,
    #[prost(uint32, tag = 4)]
    pub number_of_rows: u32,
    #[prost(bool, tag = 5)]
    pub close_scanner: bool,
}

#[derive(Message)]
pub struct ScanResponse {
    #[prost(message, repeated, tag = 5)]
    pub results: Vec<RowResult>,
}

/// HBase's `Result`.
#[derive(Message)]
pub struct RowResult {
    #[prost(message, repeated, tag = 1)]
    pub cells: Vec<Cell>,
}

#[derive(Message)]
pub struct Cell {
    #[prost(bytes, tag = 1)]
    pub row: Vec<u8>,
    #[prost(bytes, tag = 2)]
    pub family: Vec<u8>,
    #[prost(bytes, tag = 3)]
    pub qualifier: Vec<u8>,
    #[prost(bytes, tag = 6)]
    pub value: Vec<u8>,
}

#[derive(Message)]
pub struct MultiResponse {
    #[prost(message, repeated, tag = 1)]
    pub regions: Vec<RegionActionResult>,
}

#[derive(Message)]
pub struct RegionActionResult {
    #[prost(message, repeated, tag = 1)]
    pub outcomes: Vec<ResultOrException>,
    #[prost(message, optional, tag = 2)]
    pub exception: Option<Pair>,
}

#[derive(Message)]
pub struct ResultOrException {
    #[prost(uint32, optional, tag = 1)]
    pub index: Option<u32>,
    #[prost(message, optional, tag = 2)]
    pub result: Option<RowResult>,
    #[prost(message, optional, boxed, tag = 3)]
    pub exception: Option<Box<Pair>>,
}

#[derive(Message)]
pub struct TableSchema {
    #[prost(message, required, tag = 1)]
    pub table_name: Pair,
    #[prost(message, repeated, tag = 2)]
    pub attributes: Vec<Pair>,
    #[prost(message, repeated, tag = 3)]
    pub column_families: Vec<ColumnFamilySchema>,
}

#[derive(Message)]
pub struct ColumnFamilySchema {
    #[prost(bytes, required, tag = 1)]
    pub name: Vec<u8>,
    #[prost(message, repeated, tag = 2)]
    pub attributes: Vec<Pair>,
}

/// `GetTableDescriptorsRequest` and `GetTableStateRequest`.
#[derive(Message)]
pub struct HasTableName {
    #[prost(message, required, tag = 1)]
    pub table_name: Pair,
}

/// `CreateTableRequest`, and `GetTableDescriptorsResponse` for one table.
#[derive(Message)]
pub struct HasTableSchema {
    #[prost(message, optional, tag = 1)]
    pub table_schema: Option<TableSchema>,
}

/// `CreateTableResponse` and `GetProcedureResultRequest`, with a procedure's id; `TableState`; and
/// `GetClusterStatusRequest`, with one option.
#[derive(Message)]
pub struct HasNumber {
    #[prost(uint64, required, tag = 1)]
    pub number: u64,
}

#[derive(Message)]
pub struct GetTableStateResponse {
    #[prost(message, required, tag = 1)]
    pub table_state: HasNumber,
}

#[derive(Message)]
pub struct GetProcedureResultResponse {
    #[prost(int32, tag = 1)]
    pub state: i32,
    #[prost(message, optional, tag = 5)]
    pub exception: Option<ForeignExceptionMessage>,
}

#[derive(Message)]
pub struct ForeignExceptionMessage {
    /// A `GenericExceptionMessage`, which begins with the class and the message.
    #[prost(message, required, tag = 2)]
    pub generic_exception: Pair,
}

#[derive(Message)]
pub struct GetClusterStatusResponse {
    #[prost(message, required, tag = 1)]
    pub cluster_status: ClusterStatus,
}

#[derive(Message)]
pub struct ClusterStatus {
    /// An `HBaseVersionFileContent`, whose first field is the version.
    #[prost(message, required, tag = 1)]
    pub hbase_version: Pair,
}

impl Pair {
    pub fn new(name: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) -> Self {
        Self { name: name.into(), value: value.into() }
    }
}

impl RegionSpecifier {
    pub fn named(name: &[u8]) -> Self {
        const REGION_NAME: i32 = 1;
        Self { kind: REGION_NAME, value: name.to_vec() }
    }
}

impl ServerName {
    pub fn address(&self) -> String {
        let Self { host_name: host, port } = self;
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }
}

/// A message as HBase stores it, behind four bytes that say so.
pub fn stored<M: Message + Default>(bytes: &[u8]) -> Option<M> {
    M::decode(bytes.strip_prefix(b"PBUF")?).ok()
}
