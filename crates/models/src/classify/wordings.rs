//! What providers write in their errors, in lower case. A wording that ends just before a number also gives the limit.

pub const BAD_KEY: &[&str] = &[
    "authentication_error",
    "permission_error",
    "invalid_api_key",
    "api key not valid",
    "pass a valid api key",
    "incorrect api key",
];
pub const NO_CREDIT: &[&str] = &[
    "insufficient_quota",
    "credit_balance_exhausted",
    "billing_not_active",
    "billing_error",
    "billing_hard_limit",
    "spend_limit_",
    "credit balance is too low",
    "specified api usage limits",
    "specified workspace api usage limits",
    "insufficient balance",
    r#""code":"1113""#,
];
pub const NO_VISION: &[&str] = &[
    "image input is not supported",
    "support image",
    "support vision",
    "not a multimodal model",
    "image_url is only supported",
    "unknown variant `image_url`",
];
pub const TOO_MANY_IMAGES: &[&str] =
    &["too_many_images", "too many images", "too much media", "maximum number of images", "image(s) may be provided"];
pub const IMAGE_COUNT: &[&str] =
    &["at most ", "number of images (", "maximum of ", "up to ", "> ", "limit is ", "max is "];
pub const IMAGE_TOO_LARGE: &[&str] = &[
    "image_dimensions_too_large",
    "image_too_large",
    "image_file_too_large",
    "dimensions exceed max allowed size",
    "image exceeds",
];
pub const IMAGE_SIDE: &[&str] = &[r#""max_side_length_pixels":"#, "many-image requests: ", "max allowed size: "];
pub const BAD_IMAGE: &[&str] = &[
    "invalid_image",
    "invalid_base64_image",
    "image_parse_error",
    "image_too_small",
    "image_content_policy",
    "unsupported_image",
    "empty_image_file",
    "invalid image",
    "unsupported image",
    "could not process image",
    "unable to process input image",
    "failed to load image",
    "image does not match",
];
pub const BAD_REASONING: &[&str] = &[
    "invalid_encrypted_content",
    "bound to a different conversation",
    "`thinking` block",
    "`redacted_thinking`",
    "thinking.signature",
    "thought_signature",
    "thought signature",
    "reasoning_content",
    "reasoning_details",
    "of type 'reasoning'",
    "required 'reasoning' item",
    "item with id 'rs_",
];
pub const ROLE_ORDER: &[&str] = &["role 'user' after role 'tool'", "roles must alternate"];
pub const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "context_window_exceeded",
    "exceed_context_size_error",
    "maximum context length",
    "maximum model length",
    "maximum prompt length",
    "exceed the configured limit",
    "exceeds the context window",
    "exceeds the available context size",
    "context size has been exceeded",
    "exceed context limit",
    "prompt is too long",
    "input is too long",
    "prompt exceeds max length",
    "exceeds the maximum number of tokens",
    "no user query found",
    "`inputs` tokens + `max_new_tokens` must be",
    r#""code":"1261""#,
];
pub const WINDOW: &[&str] = &[
    r#""n_ctx":"#,
    "maximum context length is ",
    "maximum model length of ",
    "maximum prompt length is ",
    "configured limit of ",
    "tokens allowed (",
    "tokens allowed ",
    "`max_new_tokens` must be <= ",
    "> ",
];
// An overflow in other words names one of the first two lists, says that it is passed, and speaks of no other limit.
pub const WINDOW_NAMES: &[&str] =
    &["context length", "context window", "context size", "context limit", "token limit", "allowed length"];
pub const INPUT_NAMES: &[&str] = &["input length", "prompt length", "sequence length", "input token", "prompt token"];
pub const PASSED: &[&str] =
    &["exceed", "longer", "larger", "greater", "more than", "too long", "too large", "too many", "overflow", "reached"];
pub const OTHER_LIMITS: &[&str] =
    &["per sec", "per min", "per hour", "per day", "rate limit", "rate_limit", "quota", "output token limit"];
pub const CAP_FIELDS: &[&str] = &["max_tokens", "max_completion_tokens", "max_output_tokens"];
pub const CAP_TOO_HIGH: &[&str] =
    &["too large", "maximum allowed", "valid range", "less than or equal", "cannot be greater", "above maximum"];
pub const CAP: &[&str] = &["at most ", "> ", "[1, ", "equal to `", "equal to ", "max_model_len=", "<= "];
/// These codes also come with faults that can be mended, such as an image that is refused.
pub const POLICY: &[&str] =
    &["content_filter", "content_policy", "policy_violation", "bio_policy", "cyber_policy", "invalid_prompt"];
/// These say nothing else, though the error may go on to quote the input.
pub const FLAGGED: &[&str] = &[
    "input was flagged",
    "prompt was flagged",
    r#""flagged_input":"#,
    r#""metadata":{"reasons":["#,
    "content exists risk",
    "content management policy",
    "content filtering policy",
    "content violates usage guidelines",
    "data_inspection_failed",
    "may contain inappropriate content",
    "prohibited_content",
    r#""code":"1301""#,
    r#""code":1301"#,
];
/// Groq checks the model's calls itself, and refuses the request if one is wrong.
pub const LOST_CALL: &[&str] = &["tool_use_failed", "output_parse_failed"];
pub const NO_TOOLS: &[&str] = &["support tool", "enable-auto-tool-choice", "requires --jinja"];
pub const NO_MODEL: &[&str] = &["model_not_found", "not_found_error", "not a valid model", "model not exist"];
pub const BAD_MODEL: &[&str] = &["unknown model", "invalid model", "no such model", "model identifier is invalid"];
pub const MISSING: &[&str] = &["does not exist", "not found", "is not found", "was not found"];
/// What follows these is the model's own text.
pub const ECHOES: &[&str] =
    &["failed to parse input", "failed to parse tool call", "error parsing tool call", "failed_generation"];
