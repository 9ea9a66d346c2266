//! One of a pull's lists, and whether it is whole. GitHub gives it as an array or as a GraphQL connection.

use std::marker::PhantomData;

use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::de::derived::from_object;
use crate::de::read::{Optional, Put, Read, read_items};
use crate::de::row::{Shape, row};

/// `gh pr list` stops listing a pull's files, checks and reviews here, and does not say so.
const GH_LIMIT: usize = 100;
/// REST's page, unless another size is asked for. Only a header says that more follow.
const REST_PAGE: usize = 30;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Listing<T> {
    pub items: Vec<T>,
    /// Whether these are all, if the source said.
    pub is_all: Option<bool>,
}

impl<T> Listing<T> {
    pub fn is_whole(&self) -> bool {
        self.is_all.unwrap_or(self.items.len() != GH_LIMIT)
    }

    /// Counts the list as cut short if it may be just the first of REST's pages.
    pub fn doubt_a_first_page(&mut self, is_from_rest: fn(&T) -> bool) {
        if self.items.len() == REST_PAGE && self.items.iter().any(is_from_rest) {
            self.is_all.get_or_insert(false);
        }
    }
}

impl<T: Serialize> Serialize for Listing<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Some(is_all) = self.is_all else { return self.items.serialize(serializer) };
        let mut connection = serializer.serialize_map(Some(2))?;
        connection.serialize_entry("nodes", &self.items)?;
        connection.serialize_entry(
            "pageInfo",
            &PageInfo { has_next_page: Some(!is_all), has_previous_page: None },
        )?;
        connection.end()
    }
}

impl<T: schemars::JsonSchema> schemars::JsonSchema for Listing<T> {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        format!("ListOf{}", T::schema_name()).into()
    }
    fn inline_schema() -> bool {
        true
    }
    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "type": ["array", "object"], "items": generator.subschema_for::<T>() })
    }
}

impl<T: Read> Read for Listing<T> {
    fn read_to<'de, D: Deserializer<'de>>(input: D, place: impl Put<Self>) -> Result<bool, D::Error> {
        input.deserialize_any(ListingVisitor(place, PhantomData))
    }
}

struct ListingVisitor<P, T>(P, PhantomData<T>);

impl<'de, T: Read, P: Put<Listing<T>>> Visitor<'de> for ListingVisitor<P, T> {
    type Value = bool;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a list, written as [...]")
    }
    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(false)
    }
    fn visit_seq<A: SeqAccess<'de>>(mut self, items: A) -> Result<Self::Value, A::Error> {
        let listing = self.0.put(|| Listing { items: Vec::new(), is_all: None });
        read_items(&mut listing.items, items).map(|()| true)
    }
    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        let listing = from_object::<Connection<T>, _>(map, Shape::Open)?.listing();
        let is_given = self.0.put_given(listing);
        is_given
            .then_some(true)
            .ok_or_else(|| Error::custom("is an object without `nodes` or `edges`; give a list"))
    }
}

/// Also a rollup, whose list is in `contexts`, and REST's answer for check runs.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound = "T: Read")]
struct Connection<T> {
    #[serde(alias = "check_runs")]
    nodes: Option<Vec<Optional<T>>>,
    edges: Option<Vec<Option<Edge<T>>>>,
    contexts: Option<Optional<Listing<T>>>,
    total_count: Option<Optional<u64>>,
    page_info: Option<Optional<PageInfo>>,
}

#[derive(Deserialize)]
#[serde(bound = "T: Read")]
struct Edge<T> {
    node: Option<Optional<T>>,
}

row! {
    struct PageInfo: Open {
        has_next_page as "hasNextPage": Option<bool>,
        has_previous_page as "hasPreviousPage": Option<bool>,
    }
}

impl<T> Connection<T> {
    fn listing(self) -> Option<Listing<T>> {
        let total = self.total_count.and_then(|total| total.0);
        let nodes: Vec<Option<T>> = match (self.nodes, self.edges, self.contexts) {
            (Some(nodes), ..) => nodes.into_iter().map(|node| node.0).collect(),
            (_, Some(edges), _) => edges.into_iter().map(|edge| edge?.node?.0).collect(),
            (.., Some(contexts)) => return contexts.0,
            _ => return total.map(|total| Listing { items: Vec::new(), is_all: Some(total == 0) }),
        };
        let page = self.page_info.and_then(|page| page.0).unwrap_or_default();
        // GitHub puts null in the place of what it could not give.
        let is_cut = nodes.iter().any(Option::is_none)
            || total.is_some_and(|total| total > nodes.len() as u64)
            || page.has_next_page == Some(true)
            || page.has_previous_page == Some(true);
        let is_known = is_cut || total.is_some() || page.has_next_page.is_some();
        Some(Listing { items: nodes.into_iter().flatten().collect(), is_all: is_known.then_some(!is_cut) })
    }
}
