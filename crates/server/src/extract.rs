//! Paths, queries and headers, each refused with a problem that names the field.

use std::{str::FromStr, time::Duration};

use axum::{
    extract::{FromRequestParts, RawPathParams},
    http::{HeaderMap, request::Parts},
};
use candor_agent::Refusal;
use serde::{Deserialize, de::DeserializeOwned};
use utoipa::IntoParams;

use crate::{auth::TOKEN_PARAMETER, body::shorten, problem::Problem};

const DEFAULT_PAGE: usize = 100;
const MAX_PAGE: u64 = 1000;
const MAX_WAIT_SECONDS: u64 = 3600;

pub struct Query<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        parse_query(parts, |_| true).map(Self)
    }
}

/// Reads the parameters whose decoded names are `wanted`. A token is never one of them.
pub fn parse_query<T: DeserializeOwned>(parts: &Parts, wanted: impl Fn(&str) -> bool) -> Result<T, Problem> {
    let pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
    let own = pairs.filter(|(name, _)| name != TOKEN_PARAMETER && wanted(name));
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(own).finish();
    let pairs = serde_urlencoded::Deserializer::new(form_urlencoded::parse(query.as_bytes()));
    serde_path_to_error::deserialize(pairs).map_err(|error| {
        let field = error.path().to_string();
        Problem::invalid(if field == "." { "query" } else { shorten(&field) }, shorten(&error.inner().to_string()))
    })
}

/// The last parameter in the path. One that cannot be read names nothing.
pub struct Last<T>(pub T);

impl<S: Send + Sync, T: FromStr> FromRequestParts<S> for Last<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let parameters = path_parameters(parts).await?;
        let (name, value) = parameters.iter().last().ok_or_else(Problem::no_route)?;
        Ok(Self(value.parse().map_err(|_| Refusal::not_found(name.trim_end_matches("_id")))?))
    }
}

pub async fn path_parameters(parts: &mut Parts) -> Result<RawPathParams, Problem> {
    RawPathParams::from_request_parts(parts, &()).await.map_err(|_| Problem::no_route())
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// 100 by default.
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<usize>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
}

impl Paging {
    pub fn new(limit: Option<usize>, cursor: Option<String>) -> Self {
        Self { limit, cursor }
    }

    pub fn limit(&self) -> Result<usize, Problem> {
        let limit = self.limit.unwrap_or(DEFAULT_PAGE);
        Refusal::within("limit", limit as u64, MAX_PAGE)?;
        Ok(limit)
    }

    pub fn cursor(&self) -> Option<&str> {
        self.cursor.as_deref().filter(|cursor| !cursor.is_empty())
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Wait {
    /// Answer once it has ended, or after this long.
    #[param(maximum = 3600)]
    pub wait_seconds: Option<u64>,
}

impl Wait {
    pub fn duration(&self) -> Result<Duration, Problem> {
        let seconds = Some(self.wait_seconds.unwrap_or(0)).filter(|seconds| *seconds <= MAX_WAIT_SECONDS);
        seconds
            .map(Duration::from_secs)
            .ok_or_else(|| Problem::invalid("wait_seconds", format!("at most {MAX_WAIT_SECONDS}")))
    }
}

/// Whether a header that holds a list has this item, in any letter case and with any parameters.
pub fn header_lists(headers: &HeaderMap, name: &str, item: &str) -> bool {
    let items = headers.get_all(name).iter().flat_map(|value| value.to_str().unwrap_or_default().split([',', ';']));
    items.into_iter().any(|listed| listed.trim().eq_ignore_ascii_case(item))
}
