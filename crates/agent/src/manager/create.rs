//! New sessions. Files are made under a reservation, so a request that is refused, fails or dies leaves none behind.

use std::{path::PathBuf, time::Duration};

use candor_protocol::SessionOptions;
use candor_session::record::{Idempotency, format_of};
use candor_store::{Created, NewSession, Reserved, Scope, SessionRow, StoreError};
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::{SessionHandle, SessionManager, admission};
use crate::{Refusal, RefusalKind, Tenant, blocking, digest::digest};

/// How long a request waits while another makes a session of the same name, and its pause between looks.
const CONTEST_PATIENCE: Duration = Duration::from_secs(10);
const CONTEST_PAUSE: Duration = Duration::from_millis(20);

impl SessionManager {
    pub async fn create(
        &self,
        tenant: &Tenant,
        options: SessionOptions,
        idempotency: Option<Idempotency>,
    ) -> Result<SessionHandle, Refusal> {
        self.create_as(Uuid::new_v4(), tenant, options, idempotency).await
    }

    /// The session whose id is `name`, or else the one that was made under that name.
    pub async fn session_named(&self, tenant: &Tenant, name: &str) -> Result<SessionHandle, Refusal> {
        match self.session(tenant, name).await {
            Err(refusal) if refusal.kind == RefusalKind::NotFound => {
                self.session(tenant, &id_for(tenant, name).to_string()).await
            }
            found => found,
        }
    }

    /// A session that [`Self::session_named`] will find. If there already is one, `options` is not used.
    pub async fn create_named(
        &self,
        tenant: &Tenant,
        name: &str,
        options: SessionOptions,
    ) -> Result<SessionHandle, Refusal> {
        self.create_as(id_for(tenant, name), tenant, options, None).await
    }

    async fn create_as(
        &self,
        id: Uuid,
        tenant: &Tenant,
        mut options: SessionOptions,
        mut idempotency: Option<Idempotency>,
    ) -> Result<SessionHandle, Refusal> {
        self.check_options(tenant, &mut options)?;
        self.check_git(tenant, &mut options).await?;
        self.services.vault_of(tenant.id()).seal_new(&mut options)?;
        if let (Some(sent), Some(vault), Some(_)) = (&mut idempotency, self.vault(), &options.sealed_secrets) {
            sent.digest = vault.keyed_hash(&sent.digest);
        }
        if options.runner.is_none() || self.settings().needs_one_volume() {
            self.check_volume(tenant.id()).await?;
        }
        let (manager, tenant) = (self.clone(), tenant.clone());
        self.detached(async move {
            let mut new = manager.new_session(id, &tenant, &options);
            new.idempotency = idempotency.map(|sent| (sent.key, sent.digest));
            if let Some(path) = &options.repo_path {
                (new.workspace, new.managed) = (manager.check_folder(&tenant, "repo_path", path.into()).await?, false);
            }
            let (id, is_managed) = (new.id.clone(), new.managed);
            let make_files = async {
                if !is_managed {
                    return Ok(None);
                }
                match &options.git {
                    Some(source) => Box::pin(manager.create_clone(&id, &tenant, &options, source)).await,
                    None => Ok(manager.services.create_workspace(options.runner.as_deref(), &id, tenant.id()).await?.1),
                }
            };
            let row = manager.make_session(&tenant, new, make_files).await?;
            Ok(SessionHandle { manager, tenant, row })
        })
        .await
    }

    /// A tenant learns nothing of a folder that is not granted, not even whether it exists. No grant opens the data
    /// folder, which holds every other tenant's sessions.
    pub(super) async fn check_folder(
        &self,
        tenant: &Tenant,
        field: &'static str,
        path: PathBuf,
    ) -> Result<String, Refusal> {
        let (tenant, data_dir) = (tenant.clone(), self.settings().data_dir.clone());
        blocking(move || {
            let folder = path.canonicalize().ok().filter(|folder| folder.is_dir());
            let is_granted = |folder: &PathBuf| {
                let is_apart = |data: PathBuf| !data.starts_with(folder) && !folder.starts_with(data);
                tenant.may_use_folder(folder) && data_dir.canonicalize().is_ok_and(is_apart)
            };
            if tenant.policy().is_some() && !folder.as_ref().is_some_and(is_granted) {
                let fix = "the operator has not granted you this folder. Leave it out to get a workspace";
                return Err(Refusal::forbidden(field, fix));
            }
            let folder = folder.and_then(|folder| folder.into_os_string().into_string().ok());
            folder.ok_or_else(|| Refusal::invalid(field, "expected a folder that exists on the server"))
        })
        .await
    }

    pub(super) fn new_session(&self, id: Uuid, tenant: &Tenant, options: &SessionOptions) -> NewSession {
        let id = id.to_string();
        NewSession {
            workspace: self.services.host.managed_root(&id).to_string_lossy().into_owned(),
            id,
            format: format_of(options),
            managed: true,
            options: serde_json::json!(options).to_string(),
            idempotency: None,
            copy: None,
            records: Vec::new(),
            owner: None,
            max_sessions: tenant.policy().map(|policy| policy.limits.sessions),
        }
    }

    /// Reserves the id, runs `make_files`, and then makes the session appear. A repeat gives the earlier session.
    ///
    /// `make_files` gives the workspace's place, if it is on a runner.
    pub(super) async fn make_session(
        &self,
        tenant: &Tenant,
        new: NewSession,
        make_files: impl Future<Output = Result<Option<String>, Refusal>>,
    ) -> Result<SessionRow, Refusal> {
        let (scope, deadline) = (self.store().tenant(tenant.id().clone()), Instant::now() + CONTEST_PATIENCE);
        let reservation = loop {
            match scope.reserve_session(self.services.node.id(), &new).await.map_err(Refusal::storage)? {
                Reserved::Granted(reservation) => break reservation,
                Reserved::Answered(answer) => return row_of(answer),
                Reserved::Contested if Instant::now() < deadline => sleep(CONTEST_PAUSE).await,
                Reserved::Contested => {
                    let detail = "A session of this name is being made or removed. Try again shortly.";
                    return Err(Refusal::unavailable("busy", detail));
                }
            }
        };
        // A chat's id comes from its name, so the folder of one that the database has forgotten may be in the way.
        if let Err(error) = self.services.host.move_to_trash(&new.id).await {
            let _ = self.store().on_behalf_of(tenant.id()).cancel(reservation).await;
            return Err(Refusal::disk(error));
        }
        let outcome = match make_files.await {
            Ok(place) => match scope
                .create_reserved(&reservation, NewSession { workspace: place.unwrap_or(new.workspace), ..new })
                .await
            {
                Ok(Created::New(row)) => return self.keep_if_tenant_exists(&scope, row).await,
                Ok(answer) => row_of(answer),
                // A session may own the files by now. If none does, upkeep removes them.
                Err(error) if error.is_in_doubt() || error.is_reservation_lost() => return Err(refusal_of(error)),
                Err(error) => Err(refusal_of(error)),
            },
            Err(refusal) => Err(refusal),
        };
        self.discard(&self.store().on_behalf_of(tenant.id()), reservation).await;
        outcome
    }

    /// The tenant may have been erased since the request was let in, by an erasure that could not yet see this session.
    async fn keep_if_tenant_exists(&self, scope: &Scope, row: SessionRow) -> Result<SessionRow, Refusal> {
        if row.tenant.is_local() || !matches!(scope.settings().await, Ok(None)) {
            return Ok(row);
        }
        self.erase(&row).await?;
        Err(Refusal::not_found("tenant"))
    }
}

/// A client's name for a session never becomes a path, and two tenants' names never meet.
fn id_for(tenant: &Tenant, name: &str) -> Uuid {
    let hash = digest(format!("{}/{name}", tenant.id()).as_bytes());
    hash.get(..32).and_then(|hex| Uuid::parse_str(hex).ok()).unwrap_or_else(Uuid::new_v4)
}

fn row_of(created: Created) -> Result<SessionRow, Refusal> {
    match created {
        Created::New(row) | Created::Repeat(row) => Ok(row),
        Created::KeyReused => Err(admission::key_reused()),
        Created::OverLimit => Err(Refusal::over_limit("sessions", 60)),
    }
}

fn refusal_of(error: StoreError) -> Refusal {
    if error.is_source_gone() { Refusal::not_found("session") } else { Refusal::storage(error) }
}
