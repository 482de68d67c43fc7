//! Refusals, as `application/problem+json`. Here the errors of the other crates get their HTTP status.

use std::{any::Any, borrow::Cow};

use axum::{
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use candor_agent::{Refusal, RefusalKind};
use candor_files::FileError;
use candor_snapshots::archive::ArchiveError;
use serde::Serialize;
use utoipa::ToSchema;

/// Why a request was refused. It has changed nothing.
#[derive(Debug, Serialize, ToSchema)]
pub struct Problem {
    pub status: u16,
    /// For programs.
    #[schema(value_type = String)]
    pub code: Cow<'static, str>,
    /// For people: the field, and the fix.
    pub detail: String,
    #[serde(skip)]
    retry_after_seconds: Option<u64>,
}

impl Problem {
    pub fn new(status: StatusCode, code: &'static str, detail: impl Into<String>) -> Self {
        Self { status: status.as_u16(), code: code.into(), detail: detail.into(), retry_after_seconds: None }
    }

    pub fn invalid(field: &str, fix: impl std::fmt::Display) -> Self {
        Refusal::invalid(field, fix).into()
    }

    pub fn unauthorized(detail: &str) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "unauthorized", detail)
    }

    pub fn forbidden(detail: &str) -> Self {
        Self::new(StatusCode::FORBIDDEN, "forbidden", detail)
    }

    pub fn no_route() -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", "There is no such route. /openapi.yaml lists them.")
    }

    pub fn no_method() -> Self {
        Self::new(
            StatusCode::METHOD_NOT_ALLOWED,
            "method_not_allowed",
            "This route takes other methods: see the Allow header.",
        )
    }

    pub fn file(error: FileError) -> Self {
        Self::about("path", error)
    }

    pub fn folder(error: FileError) -> Self {
        Self::about("directory", error)
    }

    fn about(field: &str, error: FileError) -> Self {
        let (status, code) = match error {
            FileError::NotFound => (StatusCode::NOT_FOUND, "not_found"),
            FileError::Outside => (StatusCode::FORBIDDEN, "outside_workspace"),
            FileError::NotAFile | FileError::NotAFolder | FileError::Invalid(_) => {
                (StatusCode::UNPROCESSABLE_ENTITY, "invalid_value")
            }
            FileError::TooLarge { .. } => (StatusCode::PAYLOAD_TOO_LARGE, "too_large"),
            FileError::Changed => (StatusCode::PRECONDITION_FAILED, "changed_since"),
            FileError::Protected(_) | FileError::Io(_) => (StatusCode::CONFLICT, "file_refused"),
        };
        match error {
            FileError::Invalid(detail) => Self::new(status, code, detail),
            _ => Self::new(status, code, format!("{field}: {error}")),
        }
    }

    pub fn archive(error: ArchiveError) -> Self {
        let (status, code) = match error {
            ArchiveError::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "too_large"),
            ArchiveError::Invalid(_) => (StatusCode::UNPROCESSABLE_ENTITY, "invalid_archive"),
            ArchiveError::Io(_) => (StatusCode::CONFLICT, "file_refused"),
        };
        Self::new(status, code, error.to_string())
    }
}

impl From<Refusal> for Problem {
    fn from(Refusal { kind, code, detail }: Refusal) -> Self {
        let (status, retry_after_seconds) = match kind {
            RefusalKind::Stale => (StatusCode::BAD_REQUEST, None),
            RefusalKind::Forbidden => (StatusCode::FORBIDDEN, None),
            RefusalKind::NotFound => (StatusCode::NOT_FOUND, None),
            RefusalKind::Conflict => (StatusCode::CONFLICT, None),
            RefusalKind::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, None),
            RefusalKind::Invalid => (StatusCode::UNPROCESSABLE_ENTITY, None),
            RefusalKind::OverLimit { retry_after_seconds } => {
                (StatusCode::TOO_MANY_REQUESTS, Some(retry_after_seconds))
            }
            RefusalKind::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, Some(1)),
            RefusalKind::Internal => (StatusCode::INTERNAL_SERVER_ERROR, None),
        };
        Self { status: status.as_u16(), code, detail, retry_after_seconds }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = (status, axum::Json(&self)).into_response();
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
        if let Some(seconds) = self.retry_after_seconds {
            headers.insert(header::RETRY_AFTER, seconds.into());
        }
        if status == StatusCode::UNAUTHORIZED {
            headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

/// The panic's value may hold payload, so it goes nowhere. The panic hook has logged the place.
pub fn after_panic(_: Box<dyn Any + Send>) -> Response {
    Problem::from(Refusal::internal()).into_response()
}
