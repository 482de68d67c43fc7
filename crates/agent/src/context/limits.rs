//! How much a request may hold, and how much it does.

use candor_models::{Limits, Model, ToolSpec};
use candor_protocol::AgentId;
use candor_session::{
    State,
    record::{LearntLimits, StoredImage},
    state::{Conversation, Item},
};

use crate::run::{Run, tokens_in};

/// For a model whose window nobody has stated. A smaller one is learnt from its first refusal.
const ASSUMED_WINDOW: u64 = 200_000;
const ASSUMED_IMAGES: usize = 100;
/// What a message's or a call's framing costs, in bytes.
const FRAMING: usize = 64;

/// A model's limits, as configured and as learnt.
#[derive(Debug, Clone)]
pub struct ContextLimits {
    pub learnt: LearntLimits,
    pub window: u64,
    pub images: usize,
    pub image_side: u32,
    pub bytes: usize,
    pub output: Option<u64>,
    /// The system prompt and the tools, which no trim can touch.
    pub fixed_bytes: usize,
    stated_window: Option<u64>,
}

/// The size of a request.
#[derive(Debug, Clone, Copy)]
pub struct RequestSize {
    /// Tokens by rule of thumb.
    pub guess: u64,
    /// The guess, corrected by how far off it was last time.
    pub tokens: u64,
    pub bytes: usize,
    pub images: usize,
}

impl ContextLimits {
    pub fn new(model: &Model, state: &State, agent: AgentId, system: &str, tools: &[ToolSpec]) -> Self {
        Self::of(model, state, agent, Self::unlearnt(model, system, tools).fixed_bytes)
    }

    /// As they are before any refusal.
    pub fn unlearnt(model: &Model, system: &str, tools: &[ToolSpec]) -> Self {
        let tool_bytes = |tool: &ToolSpec| FRAMING + tool.description.len() + tool.parameters.get().len();
        Self::within(model.limits(), system.len() + tools.iter().map(tool_bytes).sum::<usize>())
    }

    /// For the same system prompt and tools, and the model that `run` has by now.
    pub fn for_model_of(&self, run: &Run) -> Self {
        run.session.journal.read(|state| Self::of(run.model(), state, run.by.agent, self.fixed_bytes))
    }

    fn of(model: &Model, state: &State, agent: AgentId, fixed_bytes: usize) -> Self {
        let on_trial = state.agent(agent).progress.on_trial.as_deref().filter(|tried| tried.model == model.name());
        let learnt = on_trial.or_else(|| state.learnt.get(model.name())).cloned();
        let learnt =
            learnt.unwrap_or_else(|| LearntLimits { model: model.name().to_owned(), ..LearntLimits::default() });
        Self::within(model.limits(), fixed_bytes).having(learnt)
    }

    pub fn within(limits: Limits, fixed_bytes: usize) -> Self {
        Self {
            learnt: LearntLimits::default(),
            window: limits.context_window.unwrap_or(ASSUMED_WINDOW),
            images: limits.max_images.unwrap_or(ASSUMED_IMAGES),
            image_side: limits.max_image_side,
            bytes: limits.max_request_bytes,
            output: limits.max_output_tokens,
            fixed_bytes,
            stated_window: limits.context_window,
        }
    }

    /// What is learnt only ever narrows it.
    pub fn having(self, learnt: LearntLimits) -> Self {
        Self {
            window: self.window.min(learnt.window.unwrap_or(u64::MAX)).max(1),
            images: self.images.min(learnt.images.unwrap_or(usize::MAX)),
            image_side: self.image_side.min(learnt.image_side.unwrap_or(u32::MAX)),
            bytes: self.bytes.min(learnt.bytes.unwrap_or(usize::MAX)),
            output: self.output.into_iter().chain(learnt.output).chain(learnt.affordable_output).min(),
            learnt,
            ..self
        }
    }

    /// The most tokens that a request should hold: the window, less the reply and a margin for a wrong guess.
    pub fn input_tokens(&self) -> u64 {
        let reply = self.output.unwrap_or(u64::MAX).min(self.window / 8);
        (self.window - reply) / 10 * 9
    }

    /// Some servers count the cap against the window, so it shrinks as the request grows.
    pub fn output_cap(&self, load: &RequestSize) -> Option<u64> {
        let left = self.window.saturating_sub(load.tokens + load.tokens / 20);
        self.output.map(|cap| cap.min(left.max(self.window / 16).max(1)))
    }

    /// Whether it is past what the operator says that the model takes. Some servers would cut it short in silence. A
    /// limit that is only assumed or learnt never stops a request: the provider has the last word on those, and on a
    /// correction that came from other text.
    pub fn is_hopeless(&self, load: &RequestSize) -> bool {
        self.stated_window.is_some_and(|window| load.tokens.min(load.guess) > window)
    }

    /// Whether what no trim can touch is past the window by itself. History is then not given up for nothing.
    pub fn is_too_small_for(&self, conversation: &Conversation) -> bool {
        let bytes = self.fixed_bytes + conversation.requests.iter().map(|request| text_bytes(request)).sum::<usize>();
        tokens_in(bytes) as f64 * correction(conversation).min(1.0) > self.window as f64
    }

    pub fn permille(&self, tokens: u64) -> u64 {
        (tokens.saturating_mul(1000) / self.window.max(1)).min(1000)
    }
}

impl RequestSize {
    pub fn of(conversation: &Conversation, limits: &ContextLimits) -> Self {
        let items = || conversation.items.iter();
        let guess = tokens_in(limits.fixed_bytes) + items().map(|item| guess(item)).sum::<u64>();
        let text_bytes = limits.fixed_bytes + items().map(|item| text_bytes(item)).sum::<usize>();
        Self {
            guess,
            tokens: (guess as f64 * correction(conversation)) as u64,
            // An eighth is allowed for JSON's escapes.
            bytes: text_bytes + text_bytes / 8 + conversation.images().map(encoded_bytes).sum::<usize>(),
            images: conversation.images().count(),
        }
    }
}

/// Real tokens per guessed one. It is bounded, since a provider's count can be wild.
pub fn correction(conversation: &Conversation) -> f64 {
    match conversation.calibration {
        Some((counted, guessed)) if counted > 0 && guessed > 0 => (counted as f64 / guessed as f64).clamp(0.8, 4.0),
        _ => 1.0,
    }
}

pub fn guess(item: &Item) -> u64 {
    let image = |image: &StoredImage| (u64::from(image.width) * u64::from(image.height) / 750).clamp(85, 2500);
    tokens_in(text_bytes(item)) + item.images().map(image).sum::<u64>()
}

pub fn encoded_bytes(image: &StoredImage) -> usize {
    image.bytes.div_ceil(3) * 4
}

fn text_bytes(item: &Item) -> usize {
    let own = match item {
        Item::User { text, .. } => text.len(),
        Item::Assistant(reply) => reply.text.len() + reply.native.as_ref().map_or(0, |_| reply.thinking.len()),
    };
    let calls =
        item.calls().iter().map(|call| 2 * FRAMING + call.name.len() + call.arguments.len() + call.result.len());
    FRAMING + own + calls.sum::<usize>()
}
