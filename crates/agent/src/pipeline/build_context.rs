//! The stage `build_context`: the next request, made to fit before the provider has to refuse it.

use std::{borrow::Cow, collections::HashMap};

use candor_models::{Image, Request, ToolSpec};
use candor_protocol::{BlockReason, Stage, Usage};
use candor_session::{ending::Cause, record::Record, state::Conversation};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::{
    Refusal,
    context::{self, ContextLimits, RenderedResults, RequestSize},
    halt::Halted,
    run::{Run, storage_failed},
};

/// Each trim makes progress, so this is reached only by a bug.
const MAX_TRIMS: usize = 16;
const IMAGES_AT_ONCE: usize = 4;
const CHILD_PROMPT: &str = "You are a subagent. Nobody can answer your questions, and only your last reply reaches the \
    agent that sent you, so make it a complete report.";

/// Encoded images, by blob and longest side.
type Images = HashMap<(String, u32), Image>;

/// What a run keeps of its last request, since most of that is in the next one too.
#[derive(Default)]
pub struct RequestCache {
    images: Images,
    /// From the second request on. Most runs make only one, and would hold their history twice for nothing.
    results: Option<RenderedResults>,
}

pub struct Context<'a> {
    system: Cow<'a, str>,
    tools: Vec<ToolSpec>,
    cache: &'a RequestCache,
    pub conversation: Conversation,
    pub limits: ContextLimits,
    pub size: RequestSize,
}

impl Context<'_> {
    pub fn request<'a>(&'a self, cache_key: &'a str) -> Request<'a> {
        let image = |blob: &str| self.cache.images.get(&(blob.to_owned(), self.limits.image_side)).cloned();
        Request {
            system: &self.system,
            messages: context::messages(&self.conversation, self.cache.results.as_ref(), image),
            tools: &self.tools,
            cache_key,
            max_output_tokens: self.limits.output_cap(&self.size),
        }
    }
}

/// `None` if the request is put off for a rate limit, or left to another model. The journal then says what follows.
#[tracing::instrument(skip_all)]
pub async fn build_context<'a>(
    run: &'a Run,
    nudge: Option<String>,
    cache: &'a mut RequestCache,
) -> Result<Option<Context<'a>>, Halted> {
    check_tenant_limit(run).await?;
    let system = match run.by.agent.is_root() {
        true => Cow::Borrowed(run.turn.system_prompt.as_str()),
        false => Cow::Owned(format!("{}\n\n{CHILD_PROMPT}", run.turn.system_prompt)),
    };
    // Under the lock that a fatal failure trips the stop signal under, so no request follows one.
    let (mut limits, mut tools) = run.session.journal.write(|journal| {
        run.halt.check()?;
        run.follow_switch(journal);
        let conversation = &journal.agent(run.by.agent).conversation;
        let tools = run.turn.toolbox.offer(run.model(), conversation, run.may_have_children());
        let limits = ContextLimits::new(run.model(), journal, run.by.agent, &system, &tools);
        let gauge =
            run.gauge(journal, Usage::default(), limits.permille(RequestSize::of(conversation, &limits).tokens));
        journal.append(run.by, Record::Asked { gauge, nudge });
        Ok::<_, Halted>((limits, tools))
    })?;

    if run.put_off_for_rate_limit(|conversation| RequestSize::of(conversation, &limits).tokens) {
        return Ok(None);
    }
    let first_choice = run.model().name();
    let conversation = fit(run, &mut limits).await?;
    if run.model().name() != first_choice {
        // The model that took over during a summary may need the tools' schemas in another form.
        tools = run.turn.toolbox.offer(run.model(), &conversation, run.may_have_children());
    }
    let size = RequestSize::of(&conversation, &limits);
    if limits.is_hopeless(&size) {
        if run.fall_back_for_size() {
            return Ok(None);
        }
        return Err(run.fail_in(Stage::BuildContext, Cause::ContextOverflow));
    }
    load_images(run, &conversation, limits.image_side, &mut cache.images).await?;
    match &mut cache.results {
        Some(results) => results.follow(&conversation),
        none => *none = Some(RenderedResults::default()),
    }
    Ok(Some(Context { system, tools, cache, conversation, limits, size }))
}

/// The turn's and the session's budgets are in the journal, and `State::next_step` has checked them. The tenant's is not.
async fn check_tenant_limit(run: &Run) -> Result<(), Halted> {
    let services = &run.session.services;
    let is_out =
        services.patiently(|| run.turn.tenant.is_out_of_tokens(&services.store), Refusal::is_unavailable).await;
    if is_out.map_err(|error| run.fail_in(Stage::BuildContext, storage_failed(error)))? {
        return Err(run.block(BlockReason::Budget).await);
    }
    Ok(())
}

async fn fit(run: &Run, limits: &mut ContextLimits) -> Result<Conversation, Halted> {
    for _ in 0..MAX_TRIMS {
        let conversation = run.session.journal.read(|state| state.agent(run.by.agent).conversation.clone());
        let Some((reason, plan)) = context::plan(&conversation, limits) else { return Ok(conversation) };
        context::carry_out(run, &conversation, limits, reason, plan).await?;
        // Another model may have taken over during a summary.
        *limits = limits.for_model_of(run);
    }
    Err(run.fail_in(Stage::BuildContext, Cause::ContextOverflow))
}

async fn load_images(run: &Run, conversation: &Conversation, side: u32, cache: &mut Images) -> Result<(), Halted> {
    let mut wanted: HashMap<_, _> =
        conversation.images().map(|image| ((image.blob.clone(), side), image.clone())).collect();
    cache.retain(|key, _| wanted.remove(key).is_some());
    if wanted.is_empty() {
        return Ok(());
    }
    let loads = stream::iter(wanted).map(|(key, image)| async move {
        run.session.images.for_model(&image, side).await.map(|encoded| Some(key).zip(encoded))
    });
    let loaded = run.halt.unless_tripped(loads.buffer_unordered(IMAGES_AT_ONCE).try_collect::<Vec<_>>()).await?;
    let loaded = loaded.map_err(|error| run.fail_in(Stage::BuildContext, storage_failed(error)))?;
    cache.extend(loaded.into_iter().flatten());
    Ok(())
}
