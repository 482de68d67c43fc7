//! A conversation with a model outside any session, to see whether the model works.
//!
//! Its requests offer the built-in tools, and are trimmed and mended as a turn's are. No call runs, and nothing is stored.

use std::{sync::Arc, time::Duration};

use candor_models::{Fault, FaultKind, Image, Loading, Model, Piece, Request, RetrySettings, Stop, ToolSpec};
use candor_protocol::{CallId, Usage};
use candor_session::{
    record::{LearntLimits, StoredImage},
    state::{Conversation, Exchange, Item, Reply},
};

use crate::{
    context::{self, ContextLimits, Plan, RequestRepair, RequestSize},
    run::spec_for,
    tools,
};

const SYSTEM_PROMPT: &str = "You are a coding agent. Do exactly what the user asks, and be brief.";
/// Someone is waiting for the answer, so a fault that may pass gets less patience than in a turn.
const MAX_ATTEMPTS: u32 = 3;
const MAX_DELAY: Duration = Duration::from_secs(20);

pub struct Probe {
    model: Model,
    retry: RetrySettings,
    tools: Vec<ToolSpec>,
    conversation: Conversation,
    image: Option<Image>,
    learnt: LearntLimits,
}

/// A model's reply to a [`Probe`].
pub struct ProbeReply {
    pub text: String,
    /// Each call's tool and arguments.
    pub calls: Vec<(String, String)>,
    pub stop: Stop,
    pub usage: Usage,
    /// Whether the request that got this reply held an image.
    pub saw_image: bool,
}

impl Probe {
    pub fn new(model: Model, retry: RetrySettings) -> Self {
        let tools = tools::definitions_for(&Default::default());
        let tools = tools.iter().map(|tool| spec_for(&model, tool, Loading::Listed)).collect();
        // There is no next turn to wait for, so a refusal that names nothing is guessed at at once.
        let conversation = Conversation::after_refusal();
        Self { model, retry, tools, conversation, image: None, learnt: LearntLimits::default() }
    }

    /// What the provider's refusals have shown so far.
    pub fn learnt(&self) -> &LearntLimits {
        &self.learnt
    }

    /// Sends a prompt.
    pub async fn say(&mut self, text: &str) -> Result<ProbeReply, Fault> {
        self.conversation.items.push(Arc::new(Item::User { at: 0, text: text.to_owned(), images: Vec::new() }));
        self.ask().await
    }

    /// Sends a prompt with the conversation's one image, a square of `side` pixels.
    pub async fn show(&mut self, text: &str, image: Image, side: u32) -> Result<ProbeReply, Fault> {
        let (media_type, bytes) = (image.media_type.clone(), image.base64.len() / 4 * 3);
        let images = vec![StoredImage { blob: "probe".to_owned(), media_type, bytes, width: side, height: side }];
        self.image = Some(image);
        self.conversation.items.push(Arc::new(Item::User { at: 0, text: text.to_owned(), images }));
        self.ask().await
    }

    /// Sends `result` as that of each call in the last reply.
    pub async fn answer(&mut self, result: &str) -> Result<ProbeReply, Fault> {
        if let Some(Item::Assistant(reply)) = self.conversation.items.last_mut().map(Arc::make_mut) {
            reply.calls.iter_mut().for_each(|call| result.clone_into(&mut call.result));
        }
        self.ask().await
    }

    async fn ask(&mut self) -> Result<ProbeReply, Fault> {
        let (mut learnt, mut failed, mut repaired) = (self.learnt.clone(), 0, 0);
        loop {
            let limits = ContextLimits::unlearnt(&self.model, SYSTEM_PROMPT, &self.tools).having(learnt.clone());
            if let Some((_, Plan::Trim(trim))) = context::plan(&self.conversation, &limits) {
                self.conversation.trim(&trim);
            }
            let fault = match self.attempt(&limits).await {
                Ok(reply) => {
                    self.learnt = learnt.proven();
                    return Ok(reply);
                }
                Err(fault) => fault,
            };
            if matches!(fault.kind, FaultKind::Transient(_)) {
                failed += 1;
                let delay = self.retry.delay(failed, &fault);
                if failed >= MAX_ATTEMPTS.min(self.retry.max_attempts) || delay > MAX_DELAY {
                    return Err(fault);
                }
                tokio::time::sleep(delay).await;
                continue;
            }
            match context::repair(&fault, &self.conversation, &limits, repaired, tools::is_builtin_tool).ok_or(fault)? {
                RequestRepair::Learn(more) => learnt = more,
                RequestRepair::Recount(more, count) => (learnt, self.conversation.calibration) = (more, Some(count)),
                RequestRepair::Trim(trim) => self.conversation.trim(&trim),
            }
            repaired += 1;
        }
    }

    /// Adds the reply to the conversation, if there is one.
    async fn attempt(&mut self, limits: &ContextLimits) -> Result<ProbeReply, Fault> {
        let (mends, size) = (limits.learnt.all_mends(), RequestSize::of(&self.conversation, limits));
        let saw_image = size.images > 0 && !mends.images;
        let request = Request {
            system: SYSTEM_PROMPT,
            messages: context::messages(&self.conversation, None, |_| self.image.clone()),
            tools: &self.tools,
            cache_key: "candor-doctor",
            max_output_tokens: limits.output_cap(&size),
        };
        let mut stream = self.model.clone().mended(mends).stream(&request).await?;
        let (mut text, mut thinking) = (String::new(), String::new());
        let reply = loop {
            match stream.next().await? {
                Piece::Text(more) => text.push_str(&more),
                Piece::Thinking(more) => thinking.push_str(&more),
                Piece::CallOpened { .. } => {}
                Piece::Done(reply) => break reply,
            }
        };

        let first_id = self.conversation.items.iter().map(|item| item.calls().len() as u64).sum::<u64>() + 1;
        let exchanges = reply.calls.iter().zip(first_id..).map(|(call, id)| Exchange {
            id: CallId(id),
            native_id: call.native_id.clone(),
            name: call.name.clone(),
            arguments: call.arguments.clone(),
            result: "Not run.".to_owned(),
            is_error: false,
            images: Vec::new(),
        });
        let kept = Reply { at: 0, text: text.clone(), thinking, native: reply.native, calls: exchanges.collect() };
        self.conversation.items.push(Arc::new(Item::Assistant(kept)));
        let calls = reply.calls.into_iter().map(|call| (call.name, call.arguments)).collect();
        Ok(ProbeReply { text, calls, stop: reply.stop, usage: reply.usage, saw_image })
    }
}
