//! Checks what a client asks for, before anything is stored.

use std::collections::HashSet;

use candor_protocol::{Budget, OnRestart, SessionOptions, ToolRule};
use candor_store::SessionRow;
use candor_tools::Definition;
use serde_json::{Map, Value};

use super::SessionManager;
use crate::{MAX_FALLBACK_MODELS, Refusal, RefusalKind, Tenant, rules, tools};

pub const MAX_LABEL_BYTES: usize = 1024;
const MAX_INSTRUCTIONS_BYTES: usize = 64 * 1024;
const MAX_METADATA_BYTES: usize = 16 * 1024;
const MAX_CLIENT_TOOLS: usize = 128;
const MAX_TOOL_NAMES: usize = 256;
const DAY_SECONDS: u64 = 24 * 3600;
/// How long a turn that continues may wait for a person. Any other holds a task meanwhile, and may wait a day.
const MAX_WAIT_DAYS: u64 = 30;
const MAX_STEPS: u64 = 10_000;
const MAX_BUDGET_SECONDS: u64 = 365 * DAY_SECONDS;

pub fn stored(row: &SessionRow) -> Result<SessionOptions, Refusal> {
    serde_json::from_str(&row.options).map_err(|error| {
        // The parser's own message could quote the options, which are payload.
        let detail =
            format!("This session's options cannot be read ({:?} error at byte {}).", error.classify(), error.column());
        Refusal::new(RefusalKind::Internal, "unreadable_journal", detail)
    })
}

impl SessionManager {
    /// Also settles the model, so that a later change of the server's default leaves the session as it is. A tenant that
    /// may use only the default follows it instead.
    pub(super) fn check_options(&self, tenant: &Tenant, options: &mut SessionOptions) -> Result<(), Refusal> {
        if tenant.policy().is_none_or(|policy| policy.models.is_some()) {
            options.model.get_or_insert_with(|| self.settings().model.clone());
        }
        options.model.iter_mut().for_each(|model| self.trim_model(model));
        let model = self.settings().model_of(options);
        self.check_model(tenant, model)?;
        self.check_budget(&options.budget, model)?;
        self.check_fallback_models(tenant, options.fallback_models.as_deref_mut(), &options.budget)?;
        check_waits(options, self.settings().on_restart_of(options))?;
        Refusal::within("max_steps", options.max_steps.into(), MAX_STEPS)?;
        Refusal::bound("title", options.title.as_deref(), MAX_LABEL_BYTES)?;
        Refusal::bound("instructions", options.instructions.as_deref(), MAX_INSTRUCTIONS_BYTES)?;
        check_metadata(&options.metadata)?;
        options.set_mcp_servers(self.check_mcp_servers(tenant, options.all_mcp_servers())?);
        self.choose_runner(tenant, options)?;

        let clients = check_client_tools(options)?;
        let known: Vec<_> = tools::definitions().iter().map(|tool| tool.name.clone()).chain(clients).collect();
        rules::check(&mut options.rules, &known)?;
        check_tool_names("blocked_tools", &mut options.blocked_tools, &known)?;
        super::checks::validate(options)?;
        check_optional_tools(options)?;
        check_tool_names("fatal_tools", &mut options.fatal_tools, &known)
    }

    pub(super) fn check_model(&self, tenant: &Tenant, model: &str) -> Result<(), Refusal> {
        self.check_model_in("model", tenant, model)
    }

    pub(super) fn check_fallback_models(
        &self,
        tenant: &Tenant,
        models: Option<&mut [String]>,
        budget: &Budget,
    ) -> Result<(), Refusal> {
        let models = models.unwrap_or_default();
        if models.len() > MAX_FALLBACK_MODELS {
            return Err(Refusal::too_large("fallback_models", MAX_FALLBACK_MODELS, "models"));
        }
        for (place, model) in models.iter_mut().enumerate() {
            let field = format!("fallback_models[{place}]");
            self.trim_model(model);
            self.check_model_in(&field, tenant, model)?;
            if budget.cost.is_some() && !self.settings().prices.contains_key(model) {
                return Err(Refusal::invalid(
                    &field,
                    "the server has no price for this model, and `budget.cost` needs one",
                ));
            }
        }
        Ok(())
    }

    fn check_model_in(&self, field: &str, tenant: &Tenant, model: &str) -> Result<(), Refusal> {
        Refusal::bound(field, Some(model), 256)?;
        if !tenant.may_use_model(model, &self.settings().model) {
            let listed = tenant.policy().and_then(|policy| policy.models.as_ref());
            let allowed = listed.map_or_else(|| self.settings().model.clone(), |models| models.join(", "));
            return Err(Refusal::forbidden(field, &format!("the operator allows you only [{allowed}]")));
        }
        self.providers().model(model).map(drop).map_err(|error| Refusal::invalid(field, error))
    }

    pub(super) fn check_budget(&self, budget: &Budget, model: &str) -> Result<(), Refusal> {
        budget.tokens.map_or(Ok(()), |tokens| Refusal::within("budget.tokens", tokens, i64::MAX as u64))?;
        budget.seconds.map_or(Ok(()), |seconds| Refusal::within("budget.seconds", seconds, MAX_BUDGET_SECONDS))?;
        match budget.cost {
            Some(cost) if cost <= 0.0 => Err(Refusal::invalid("budget.cost", "expected a number above 0")),
            Some(_) if !self.settings().prices.contains_key(model) => Err(Refusal::invalid(
                "budget.cost",
                "the server has no price for this model. Use `tokens`, or configure [prices]",
            )),
            _ => Ok(()),
        }
    }

    /// A session stays on its runner for life, whatever becomes of the default.
    pub(super) fn choose_runner(&self, tenant: &Tenant, options: &mut SessionOptions) -> Result<(), Refusal> {
        let runners = &self.settings().runners;
        let Some(asked) = options.runner.as_deref().map(str::trim) else {
            options.runner = runners.default.clone().filter(|_| options.repo_path.is_none());
            return Ok(());
        };
        if options.repo_path.is_some() {
            return Err(Refusal::invalid(
                "runner",
                "a `repo_path` is a folder on the server. Give only one of the two",
            ));
        }
        let usable: Vec<_> =
            runners.names().filter(|name| tenant.may_use_runner(name, runners.default.as_deref())).collect();
        let found =
            usable.iter().find(|name| **name == asked).or(usable.iter().find(|name| name.eq_ignore_ascii_case(asked)));
        let usable = usable.join(", ");
        options.runner = Some(found.map(ToString::to_string).ok_or_else(|| match tenant.policy() {
            Some(_) => Refusal::forbidden("runner", &format!("the operator allows you only [{usable}]")),
            None => Refusal::invalid("runner", format!("expected a name from among [{usable}]")),
        })?);
        Ok(())
    }
}

pub fn check_metadata(metadata: &Map<String, Value>) -> Result<(), Refusal> {
    Refusal::bound("metadata", Some(&serde_json::json!(metadata).to_string()), MAX_METADATA_BYTES)
}

/// For the rules of a patch to a session with these options.
pub fn check_rules(rules: &mut [ToolRule], options: &SessionOptions) -> Result<(), Refusal> {
    let builtins = tools::definitions().iter().map(|tool| tool.name.clone());
    rules::check(rules, &Vec::from_iter(builtins.chain(options.client_tools.iter().map(|tool| tool.name.clone()))))
}

/// `ask_user` and `web_fetch` cannot be switched on beside a client tool of the same name.
pub fn check_optional_tools(options: &SessionOptions) -> Result<(), Refusal> {
    for (name, is_on) in tools::optional_tools(options) {
        if is_on && options.client_tools.iter().any(|tool| tool.name == name) {
            return Err(Refusal::invalid(name, "one of `client_tools` has this tool's name. Keep only one of the two"));
        }
    }
    Ok(())
}

pub fn check_waits(options: &SessionOptions, on_restart: OnRestart) -> Result<(), Refusal> {
    check_wait("approval_timeout_seconds", options.approval_timeout_seconds, on_restart)?;
    check_wait("client_tool_timeout_seconds", options.client_tool_timeout_seconds, on_restart)
}

fn check_wait(field: &str, seconds: u64, on_restart: OnRestart) -> Result<(), Refusal> {
    let longest = MAX_WAIT_DAYS * DAY_SECONDS;
    if on_restart == OnRestart::Continue {
        return Refusal::within(field, seconds, longest);
    }
    Refusal::within(field, seconds, DAY_SECONDS).map_err(|refusal| {
        let detail = format!("{}, or to {longest} with `on_restart: continue`", refusal.detail);
        Refusal { detail, ..refusal }
    })
}

fn check_client_tools(options: &SessionOptions) -> Result<HashSet<String>, Refusal> {
    if options.client_tools.len() > MAX_CLIENT_TOOLS {
        return Err(Refusal::too_large("client_tools", MAX_CLIENT_TOOLS, "tools"));
    }
    let mut names = HashSet::new();
    for (place, tool) in options.client_tools.iter().enumerate() {
        let field = format!("client_tools[{place}]");
        Definition::client(&tool.name, &tool.description, &tool.parameters)
            .map_err(|fix| Refusal::invalid(&field, fix))?;
        if !names.insert(tool.name.clone()) {
            return Err(Refusal::invalid(&field, "another tool has this name"));
        }
    }
    Ok(names)
}

/// A misspelt name would block nothing, so it is refused. An MCP server's names are not known until it is asked.
fn check_tool_names(field: &str, names: &mut [String], known: &[String]) -> Result<(), Refusal> {
    if names.len() > MAX_TOOL_NAMES {
        return Err(Refusal::too_large(field, MAX_TOOL_NAMES, "names"));
    }
    for (place, name) in names.iter_mut().enumerate() {
        Refusal::bound(field, Some(name), MAX_LABEL_BYTES)?;
        let is_prefix = name.strip_suffix('*').is_some_and(|prefix| known.iter().any(|tool| tool.starts_with(prefix)));
        if known.contains(name) || is_prefix || name.starts_with("mcp__") {
            continue;
        }
        let unknown = || {
            Refusal::invalid(
                &format!("{field}[{place}]"),
                format!("expected mcp__SERVER__TOOL, or one of: {}", known.join(", ")),
            )
        };
        name.clone_from(known.iter().find(|tool| tool.eq_ignore_ascii_case(name.trim())).ok_or_else(unknown)?);
    }
    Ok(())
}
