//! The parts of `saved_model.pb` that are read. The decoder skips the rest, such as the graph of Python objects.

use std::collections::HashMap;

use prost::Message;

use super::proto::collection_def::NodeList;
use super::proto::{GraphDef, SaverDef, TensorShapeProto};
use super::protobuf::Field::One;
use super::protobuf::{FLAT, GRAPH, SHAPE, Schema, list, map};

#[derive(Message)]
pub(super) struct SavedModel {
    #[prost(message, repeated, tag = 2)]
    pub graphs: Vec<MetaGraph>,
}

pub(super) static SAVED_MODEL: Schema = Schema(&[(2, list::<MetaGraph>(&META_GRAPH))]);

#[derive(Message)]
pub(super) struct MetaGraph {
    #[prost(message, tag = 1)]
    pub info: Option<Info>,
    #[prost(message, tag = 2)]
    pub graph: Option<GraphDef>,
    #[prost(message, tag = 3)]
    pub saver: Option<SaverDef>,
    #[prost(map = "string, message", tag = 4)]
    pub collections: HashMap<String, Collection>,
    #[prost(map = "string, message", tag = 5)]
    pub signatures: HashMap<String, SignatureDef>,
}

static META_GRAPH: Schema = Schema(&[
    (1, One(&FLAT)),
    (2, One(&GRAPH)),
    (3, One(&FLAT)),
    (4, map::<Collection>(&Schema(&[(2, One(&COLLECTION))]))),
    (5, map::<SignatureDef>(&Schema(&[(2, One(&SIGNATURE))]))),
]);

#[derive(Message)]
pub(super) struct Info {
    #[prost(string, repeated, tag = 4)]
    pub tags: Vec<String>,
}

#[derive(Message, PartialEq)]
pub(super) struct Collection {
    #[prost(message, tag = 1)]
    pub nodes: Option<NodeList>,
}

static COLLECTION: Schema = Schema(&[(1, One(&FLAT))]);

#[derive(Message, PartialEq)]
pub(super) struct SignatureDef {
    #[prost(map = "string, message", tag = 1)]
    pub inputs: HashMap<String, Endpoint>,
    #[prost(map = "string, message", tag = 2)]
    pub outputs: HashMap<String, Endpoint>,
}

static SIGNATURE: Schema = Schema(&[(1, map::<Endpoint>(&ALIAS)), (2, map::<Endpoint>(&ALIAS))]);
static ALIAS: Schema = Schema(&[(2, One(&ENDPOINT))]);

#[derive(Message, PartialEq)]
pub(super) struct Endpoint {
    /// Absent for a sparse or ragged tensor.
    #[prost(string, optional, tag = 1)]
    pub name: Option<String>,
    #[prost(int32, tag = 2)]
    pub dtype: i32,
    #[prost(message, tag = 3)]
    pub shape: Option<TensorShapeProto>,
}

static ENDPOINT: Schema = Schema(&[(3, One(&SHAPE))]);
