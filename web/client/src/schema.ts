// Generated from openapi.yaml by `npm run generate`. Do not edit.

export interface components {
    schemas: {
        AgUiContext: {
            description: string;
            value: string;
        };
        AgUiTool: {
            name: string;
            description?: string;
            parameters?: Record<string, unknown> | null;
        };
        /** @example agent_7 */
        AgentId: string;
        AnswerRequest: {
            call_id: components["schemas"]["CallId"];
            /** @description What the model reads. With `declined` it is the reason, and may be left out. */
            answer?: string;
            /** @description Tells the model to go on without an answer. */
            declined?: boolean;
        };
        /** @description A call that waits for a person's answer. */
        Approval: {
            request_id: string;
            tool_call: components["schemas"]["ToolCall"];
            /** Format: int64 */
            timeout_seconds: number;
            /** @description For an edit: a unified diff. If the file changes after this was made, the call does not run. */
            preview?: string | null;
            covers?: components["schemas"]["ScopeCoverage"] | null;
        };
        ApprovalList: {
            approvals: components["schemas"]["PendingApproval"][];
            next_cursor?: string | null;
        };
        /** @enum {string} */
        ApprovalPolicy: "yolo" | "auto" | "interactive";
        /** @enum {string} */
        ApprovalScope: "once" | "session" | "subcommand";
        ApproveRequest: {
            request_id: string;
            approved: boolean;
            /** @description For the model to read. */
            feedback?: string | null;
            scope?: components["schemas"]["ApprovalScope"];
        };
        Attempt: {
            timestamp: components["schemas"]["Timestamp"];
            session_id: string;
            turn_id?: components["schemas"]["TurnId"] | null;
            agent_id: components["schemas"]["AgentId"];
            model: string;
            /** @description `step` or `summary`. */
            purpose: string;
            succeeded: boolean;
            usage: components["schemas"]["Usage"];
            /**
             * Format: int64
             * @description The server's guess at tokens that the provider did not report. Limits count them; `total` does not.
             */
            unreported_tokens: number;
        };
        /** @enum {string} */
        BlockReason: "max_steps" | "repeated_calls" | "budget" | "max_output" | "refusal" | "invalid_output" | "checks_failed";
        /** @description What may be spent, children included. A turn that runs out ends as `blocked`, with the reason `budget`. */
        Budget: {
            /**
             * Format: int64
             * @description Input and output together. Checked before each model request.
             * @default null
             */
            tokens?: number | null;
            /**
             * Format: int64
             * @description Time spent in turns. Stops whatever is running.
             * @default null
             */
            seconds?: number | null;
            /**
             * Format: double
             * @description In the unit of the operator's prices. Checked before each model request.
             * @default null
             */
            cost?: number | null;
        };
        CallCounts: {
            /** Format: int64 */
            emitted: number;
            /** Format: int64 */
            started: number;
            /** Format: int64 */
            completed: number;
        };
        CallEffect: {
            call_id: components["schemas"]["CallId"];
            turn_id?: components["schemas"]["TurnId"] | null;
            agent_id: components["schemas"]["AgentId"];
            /** @description `unknown_tool` for a name that the model made up. */
            tool_name: string;
            kind: components["schemas"]["ToolKind"];
            state: components["schemas"]["CallState"];
            /** @description On each `exec` call that started, and on no other. */
            reach?: components["schemas"]["Reach"];
        };
        /** @example call_7 */
        CallId: string;
        CallRef: {
            /** @description `ok`. */
            status: string;
            call_id: components["schemas"]["CallId"];
        };
        /**
         * @description How far a call got.
         * @enum {string}
         */
        CallState: "emitted" | "completed" | "started" | "unknown";
        CancelRequest: {
            /** @default null */
            turn_id?: components["schemas"]["TurnId"] | null;
        };
        /** @enum {string} */
        Change: "added" | "modified" | "deleted";
        ChatRequest: {
            /** @description A session's id, or else the name of a session that the first message makes. */
            id: string;
            /** @description Only the last is read. */
            messages: components["schemas"]["UiMessage"][];
            trigger?: components["schemas"]["ChatTrigger"];
            candor?: components["schemas"]["FrontendOptions"];
        };
        /** @enum {string} */
        ChatTrigger: "submit-message" | "regenerate-message";
        /** @description A command that must exit with 0. It runs as a `bash_run` call with no approval, and must be safe to repeat. */
        Check: {
            command: string;
            when: components["schemas"]["CheckTime"];
            /**
             * Format: int64
             * @description In seconds. By default, that of any command.
             */
            timeout?: number | null;
        };
        /** @enum {string} */
        CheckTime: "after_edit" | "before_end";
        Checkpoint: {
            checkpoint_id: components["schemas"]["CheckpointId"];
            /** @description The journal's name, which is the session's id. */
            tape_id: string;
            session_id: string;
            /**
             * Format: int64
             * @description How many events came before it.
             */
            entry_count: number;
            /**
             * Format: int64
             * @description How many of those a summary stood in for.
             */
            window_start: number;
            created_at: components["schemas"]["Timestamp"];
            label?: string | null;
            /** @description Whether it has a snapshot of the files. */
            files: boolean;
        };
        /** @example checkpoint_7 */
        CheckpointId: string;
        CheckpointList: {
            checkpoints: components["schemas"]["Checkpoint"][];
            next_cursor?: string | null;
        };
        CheckpointRequest: {
            /** @default null */
            label?: string | null;
            /**
             * @description With `false`, only the history is marked, and no snapshot of the files is taken.
             * @default null
             */
            files?: boolean | null;
        };
        ClaimRequest: {
            call_id: components["schemas"]["CallId"];
        };
        /** @description A tool that the client runs. */
        ClientTool: {
            name: string;
            description?: string;
            /** @description A JSON Schema for an object. */
            parameters?: Record<string, unknown>;
        };
        Closed: {
            /** @description `closed`. */
            status: string;
            session_id: string;
        };
        Compacted: {
            left_out: components["schemas"]["LeftOut"];
        };
        /** @enum {string} */
        Completion: "completed" | "blocked";
        /**
         * @description How a turn lost its last server.
         * @enum {string}
         */
        ContinueReason: "crash" | "handover";
        Decision: {
            /** @description `ok`. */
            status: string;
            request_id: string;
            /** @description `approved` or `denied`. */
            decision: string;
        };
        Diff: {
            files: components["schemas"]["FileChange"][];
            /** @description Its first 4 MiB. With `Accept: text/x-diff` you get it all. */
            patch: string;
            truncated: boolean;
            /** @description What snapshots do not hold, and so no diff shows. */
            left_out: components["schemas"]["LeftOutPath"][];
        };
        /** @description What may already have happened, worked out from the journal alone. */
        Effects: {
            state: components["schemas"]["EffectsState"];
            retry: components["schemas"]["Retry"];
            /** @description Whether the model wrote any text or thinking, voided or not. */
            assistant_output: boolean;
            /** @description True unless the server knows that no process of this session is alive. */
            still_running: boolean;
            tool_calls: components["schemas"]["CallCounts"];
            /** @description In an event, at most 100, those in doubt first. The turn's route has them all. */
            calls: components["schemas"]["CallEffect"][];
        };
        /**
         * @description The first of these that holds. Read a value that you do not know as `unknown`.
         * @enum {string}
         */
        EffectsState: "unknown" | "tool_started" | "tool_completed" | "tool_call_emitted" | "assistant_output" | "none";
        /** @description One server-sent event. Ignore the types and fields that you do not know. */
        Event: components["schemas"]["EventBody"] & {
            session_id: string;
            turn_id?: components["schemas"]["TurnId"] | null;
            agent_id: components["schemas"]["AgentId"];
            timestamp: components["schemas"]["Timestamp"];
        };
        EventBody: {
            prompt: string;
            images: components["schemas"]["ImageRef"][];
            /** @enum {string} */
            type: "TurnQueued";
        } | {
            prompt: string;
            images: components["schemas"]["ImageRef"][];
            resumed_from?: components["schemas"]["TurnId"] | null;
            call_id?: components["schemas"]["CallId"] | null;
            woken_by?: components["schemas"]["TaskId"] | null;
            /** @enum {string} */
            type: "TurnBegin";
        } | {
            reason: components["schemas"]["ContinueReason"];
            /** @enum {string} */
            type: "TurnContinued";
        } | {
            code: components["schemas"]["FailureCode"];
            /** @enum {string} */
            type: "TurnStopping";
        } | {
            prompt: string;
            images: components["schemas"]["ImageRef"][];
            /** @enum {string} */
            type: "PromptSteered";
        } | {
            phase: components["schemas"]["Phase"];
            /** Format: double */
            elapsed_seconds: number;
            /**
             * Format: int64
             * @description The turn's so far, children included.
             */
            tokens_in: number;
            /** Format: int64 */
            tokens_out: number;
            model_name: string;
            /**
             * Format: double
             * @description How full this agent's context window is.
             */
            context_percent: number;
            /** @enum {string} */
            type: "TurnStatusDelta";
        } | {
            content: string;
            role: components["schemas"]["Role"];
            /** @enum {string} */
            type: "StreamDelta";
        } | {
            text: string;
            /** @enum {string} */
            type: "ThinkingDelta";
        } | {
            call_id: components["schemas"]["CallId"];
            tool_name: string;
            check?: components["schemas"]["CheckTime"] | null;
            /** @enum {string} */
            type: "ToolCallOpened";
        } | {
            call_id: components["schemas"]["CallId"];
            tool_name: string;
            arguments: Record<string, unknown>;
            /** @description What the model wrote, if that is no JSON object. `arguments` is then empty. */
            raw_arguments?: string | null;
            /** @enum {string} */
            type: "ToolCallDelta";
        } | (components["schemas"]["Approval"] & {
            /** @enum {string} */
            type: "ApprovalRequest";
        }) | {
            request_id: string;
            approved: boolean;
            feedback?: string | null;
            scope: components["schemas"]["ApprovalScope"];
            /** @enum {string} */
            type: "ApprovalResponse";
        } | {
            call_id: components["schemas"]["CallId"];
            tool_name: string;
            kind: components["schemas"]["ToolKind"];
            /** @enum {string} */
            type: "ToolStarted";
        } | (components["schemas"]["Question"] & {
            /** @enum {string} */
            type: "QuestionAsked";
        }) | {
            call_id: components["schemas"]["CallId"];
            /** @enum {string} */
            type: "ToolClaimed";
        } | {
            call_id: components["schemas"]["CallId"];
            stream: components["schemas"]["OutputStream"];
            text: string;
            /** @enum {string} */
            type: "ToolOutputDelta";
        } | (components["schemas"]["ToolResult"] & {
            call_id: components["schemas"]["CallId"];
            tool_name: string;
        } & {
            /** @enum {string} */
            type: "ToolResultDelta";
        }) | (components["schemas"]["Task"] & {
            call_id: components["schemas"]["CallId"];
        } & {
            /** @enum {string} */
            type: "TaskEnded";
        }) | {
            /**
             * Format: int32
             * @description The attempt that failed, from 1.
             */
            attempt: number;
            /** Format: int64 */
            delay_ms: number;
            /**
             * @description `restart` if the request was lost with its server, and `rate_limit_wait` if it was put off for a rate limit
             *     that another request met. Neither uses up an attempt.
             */
            code: string;
            /**
             * Format: int64
             * @description This agent's deltas and opened calls with a higher id are void.
             */
            discard_after: number;
            /** @enum {string} */
            type: "ProviderRetry";
        } | {
            model: string;
            /** @description What the model before it last failed with, as in `ProviderRetry`, or `quota`. */
            code: string;
            /** @enum {string} */
            type: "ModelSwitched";
        } | {
            reason: components["schemas"]["TrimReason"];
            left_out: components["schemas"]["LeftOut"];
            /** @enum {string} */
            type: "ContextTrimmed";
        } | {
            code: string;
            message: string;
            /** @enum {string} */
            type: "Notice";
        } | {
            completion_status: components["schemas"]["Completion"];
            reason?: components["schemas"]["BlockReason"] | null;
            effects: components["schemas"]["Effects"];
            usage: components["schemas"]["Usage"];
            /**
             * Format: int64
             * @description How many calls were blocked, denied or left unapproved.
             */
            denied_calls: number;
            /** @description The background tasks that run on: the session's, or for a child its own. Quiet ones are left out. */
            running_tasks?: components["schemas"]["TaskId"][];
            /** @description The validated answer, if the prompt had an `output_schema`. */
            output?: unknown;
            /** @enum {string} */
            type: "TurnEnd";
        } | (components["schemas"]["Failure"] & {
            /** @description The journal cannot be written. The stored ending follows once it can. */
            provisional?: boolean;
        } & {
            /** @enum {string} */
            type: "Error";
        }) | {
            failure: components["schemas"]["Failure"];
            /** @enum {string} */
            type: "SubagentFailed";
        } | {
            checkpoint_id: components["schemas"]["CheckpointId"];
            label?: string | null;
            /** @enum {string} */
            type: "CheckpointCreated";
        } | {
            checkpoint_id: components["schemas"]["CheckpointId"];
            files: boolean;
            not_undone: components["schemas"]["CallEffect"][];
            /** @enum {string} */
            type: "HistoryRestored";
        } | {
            not_undone: components["schemas"]["CallEffect"][];
            /** @enum {string} */
            type: "TurnReverted";
        } | {
            undone: components["schemas"]["RevertId"];
            files: boolean;
            conversation: boolean;
            /** @enum {string} */
            type: "RevertUndone";
        } | {
            /** @description Files that were left alone. */
            skipped: string[];
            /** @description Why it stopped short, if it did. */
            error?: string | null;
            /** @description What snapshots do not hold, and so was not put back. */
            left_out?: components["schemas"]["LeftOutPath"][];
            revert_id?: components["schemas"]["RevertId"] | null;
            /** @enum {string} */
            type: "FilesRestored";
        } | {
            path: string;
            /** @enum {string} */
            type: "FileSaved";
        } | {
            model: string;
            title?: string | null;
            approval_policy: components["schemas"]["ApprovalPolicy"];
            on_restart?: components["schemas"]["OnRestart"] | null;
            /** @enum {string} */
            type: "SessionUpdated";
        } | {
            forked_from: string;
            /** @enum {string} */
            type: "SessionForked";
        } | {
            /** @enum {string} */
            type: "SessionClosed";
        };
        FailedStage: {
            /** @description The start of it, as the script has it. */
            command: string;
            /** Format: int32 */
            exit_code: number;
            /** @description A later stage, such as `head`, may have closed the pipe, which some programs take for an error. */
            may_have_lost_reader: boolean;
        };
        /** @description Why a turn failed, and what may already have happened. It holds no prompt, argument, result or provider text. */
        Failure: {
            code: components["schemas"]["FailureCode"];
            /** @description Whether waiting may help, with nothing changed. Whether the prompt is safe to send again is `effects.retry`. */
            transient: boolean;
            /** @description The server's own sentence: the cause, and what to do. */
            error: string;
            /** @description 32 hex digits, new for each failure. It names the failure record and the log line. */
            trace_id: string;
            origin: components["schemas"]["Origin"];
            effects: components["schemas"]["Effects"];
            provider?: components["schemas"]["ProviderFailure"] | null;
        };
        /** @enum {string} */
        FailureCode: "tool_fatal" | "provider_unavailable" | "provider_auth" | "provider_quota" | "provider_rejected" | "context_overflow" | "cancelled" | "timed_out" | "interrupted" | "storage_unavailable" | "internal" | "runner_unavailable";
        /** @description A stored failure: the `Error`'s fields, and timings. */
        FailureRecord: components["schemas"]["Failure"] & {
            session_id: string;
            turn_id?: components["schemas"]["TurnId"] | null;
            agent_id: components["schemas"]["AgentId"];
            timestamp: components["schemas"]["Timestamp"];
            started_at: components["schemas"]["Timestamp"];
            /** Format: int64 */
            elapsed_ms: number;
        };
        FileChange: {
            path: string;
            change: components["schemas"]["Change"];
        };
        /** @description A name in a folder. */
        FileEntry: {
            /** @description Its own name. */
            name: string;
            /** @description Relative to the workspace's root. */
            path: string;
            /** @description For a link that resolves inside the workspace, its target's kind. */
            kind: components["schemas"]["FileKind"];
            /**
             * Format: int64
             * @description A file's size in bytes.
             */
            size?: number | null;
            /** @description Whether it is a symbolic link. */
            link: boolean;
        };
        /**
         * @description What an entry is.
         * @enum {string}
         */
        FileKind: "file" | "folder" | "other";
        /** @description One page of a folder's entries by name, or of a tree's by path. */
        FileListing: {
            /** @description Hidden ones too, and ignored ones unless the listing is recursive. */
            entries: components["schemas"]["FileEntry"][];
            /** @description Where the next page begins, or null on the last. */
            next_cursor?: string | null;
            /** @description Whether a recursive listing left out folders that were too deep, too large or not readable. */
            incomplete?: boolean;
        };
        /** @description A line that matches. */
        FileMatch: {
            /** @description Relative to the workspace's root. */
            path: string;
            /**
             * Format: int64
             * @description Counted from 1.
             */
            line: number;
            /** @description The line, or the part of a long one that is around the match. */
            text: string;
        };
        /** @description One page of matching lines, by path and line. */
        FileMatches: {
            /** @description One for each line. */
            matches: components["schemas"]["FileMatch"][];
            /** @description Where the next page begins, or null on the last. */
            next_cursor?: string | null;
            /** @description Whether files were left out because they were too large, too deep, too many or not readable. */
            incomplete: boolean;
        };
        /** @description What has changed in a workspace. */
        FilesChanged: {
            /** @description What was made, written, renamed or removed, relative to the workspace's root. A folder stands for all under it. */
            paths: string[];
            /** @description Too much has changed, or changes may have been missed, so `paths` is not all. List the files again. */
            overflow: boolean;
        };
        Fork: components["schemas"]["Session"] & {
            /** @description What snapshots do not hold, and so the copy lacks. */
            left_out: components["schemas"]["LeftOutPath"][];
        };
        ForkRequest: {
            /** @default null */
            checkpoint_id?: components["schemas"]["CheckpointId"] | null;
        };
        ForwardedProps: {
            candor?: components["schemas"]["FrontendOptions"];
            /** @description Asks for another try at the last message, in place of a replay of its turn. */
            regenerate?: boolean;
        };
        /** @description Candor's own part of a frontend's request. */
        FrontendOptions: {
            /**
             * @description Used only by the request that makes the session.
             * @default {
             *       "repo_path": null,
             *       "approval_policy": "auto",
             *       "approval_timeout_seconds": 120,
             *       "model": null,
             *       "instructions": null,
             *       "title": null,
             *       "metadata": {},
             *       "max_steps": 200,
             *       "blocked_tools": [],
             *       "fatal_tools": [],
             *       "client_tools": [],
             *       "client_tool_timeout_seconds": 300,
             *       "mcp_servers": [],
             *       "budget": {}
             *     }
             */
            session?: components["schemas"]["SessionOptions"];
            /** @default null */
            if_busy?: components["schemas"]["IfBusy"] | null;
            /** @description A JSON Schema that the turn's final answer must satisfy. */
            output_schema?: Record<string, unknown> | null;
            /**
             * @description For the turn.
             * @default {}
             */
            budget?: components["schemas"]["Budget"];
        };
        /** @description A repository to clone into a new session's workspace. */
        GitOptions: {
            /** @description `https://`, `http://` or `file://`, with no credentials in it. */
            url: string;
            /** @description A branch, a tag or a commit. By default, the repository's default branch. */
            ref?: string | null;
            /**
             * Format: int32
             * @description How many commits of history to fetch. By default, all.
             */
            depth?: number | null;
            token?: components["schemas"]["Secret"] | null;
        };
        /** @description The repository that a session was made from. */
        GitOrigin: {
            url: string;
            ref?: string | null;
            /** Format: int32 */
            depth?: number | null;
            has_token: boolean;
        };
        /** @description Replaces the token of a session that was made with `git`. */
        GitPatch: {
            token: components["schemas"]["Secret"] | null;
        };
        Health: {
            /** @description `ok` or `failed`. */
            status: string;
            /**
             * Format: int64
             * @description How many are stored, as last known.
             */
            sessions: number;
            version: string;
            /** @description What has failed. */
            detail?: string;
        };
        HostContact: {
            /** @description As `allowed_hosts` would list it: with its port, unless that is 80 or 443. */
            host: string;
            allowed: boolean;
        };
        /** @enum {string} */
        IfBusy: "reject" | "queue" | "steer" | "interrupt";
        /** @description An image, served at `/sessions/{id}/blobs/{blob_id}`. */
        ImageRef: {
            blob_id: string;
            media_type: string;
        };
        ImageUpload: {
            /** @description The content decides; this is only a hint. */
            media_type?: string;
            /** @description PNG, JPEG, GIF or WebP, in base64. */
            data: string;
        };
        /** @description What an archive put in the workspace. */
        Imported: {
            /** Format: int64 */
            files: number;
            /** Format: int64 */
            folders: number;
            /** Format: int64 */
            symlinks: number;
            /**
             * Format: int64
             * @description The size of the files together.
             */
            bytes: number;
        };
        /** @description All that is known of an API key but its hash. */
        Key: {
            /** @description Safe to show and to log. */
            id: string;
            tenant?: string | null;
            admin: boolean;
            label: string;
            created_at: components["schemas"]["Timestamp"];
            expires_at?: components["schemas"]["Timestamp"] | null;
            revoked_at?: components["schemas"]["Timestamp"] | null;
        };
        KeyList: {
            keys: components["schemas"]["Key"][];
            next_cursor?: string | null;
        };
        /** @description Give either `tenant` or `admin`. */
        KeyRequest: {
            /** @default null */
            tenant?: string | null;
            /** @default false */
            admin?: boolean;
            /** @default  */
            label?: string;
            /**
             * Format: int64
             * @description By default, it never expires.
             * @default null
             */
            expires_in_seconds?: number | null;
        };
        /** @description How much a trim left out. */
        LeftOut: {
            /** Format: int64 */
            images: number;
            /** Format: int64 */
            tool_results: number;
            /**
             * Format: int64
             * @description Replaced by a summary.
             */
            messages: number;
            /** @description The model wrote no usable summary, so a digest of the transcript stands in. */
            by_digest?: boolean;
            /**
             * Format: int64
             * @description Replies whose reasoning the provider would not take back.
             */
            reasoning: number;
        };
        /**
         * @description What the size and times of a path say of it.
         * @enum {string}
         */
        LeftOutChange: "added" | "removed" | "changed" | "unchanged" | "unknown";
        /** @description A file or folder that a snapshot does not hold, so that no diff shows it and no revert puts back its content. */
        LeftOutPath: {
            path: string;
            reason: components["schemas"]["LeftOutReason"];
            /** @description A file tool changed it, or something in it. */
            edited: boolean;
            change?: components["schemas"]["LeftOutChange"] | null;
        };
        /**
         * @description Why a snapshot does not hold a path.
         * @enum {string}
         */
        LeftOutReason: "ignored" | "too_large" | "unreadable" | "special" | "too_deep" | "git";
        ListedModel: {
            /** @description `PROVIDER/NAME`, as a session's `model` takes it. */
            id: string;
            provider: string;
            /** @description Whether a session that names no model gets this one. */
            default: boolean;
            /**
             * Format: int64
             * @description Tokens, input and output together. Null if unknown.
             */
            context_window?: number | null;
            /**
             * Format: int64
             * @description The cap that requests carry. Null leaves it to the provider.
             */
            max_output_tokens?: number | null;
            /** @description Whether it takes images. Null if unknown. */
            images?: boolean | null;
        };
        /** @description A stretch of one of a task's logs. */
        LogSlice: {
            /**
             * Format: int64
             * @description Where `text` begins in all that the command printed. Past the offset asked for, if the log's cap dropped that.
             */
            offset: number;
            text: string;
            /**
             * Format: int64
             * @description Where to read on.
             */
            next_offset: number;
            /**
             * Format: int64
             * @description How many bytes the command has printed to this stream.
             */
            total_bytes: number;
        };
        /** @description An entry of `mcp_servers`: the name of one of the operator's servers, or an object. */
        McpEntry: string | components["schemas"]["McpServer"];
        /** @description With a `command` or a `url`, a server of the session's own. With neither, the operator's server of that name. */
        McpServer: {
            /** @description Its tools are called `mcp__NAME__TOOL`. */
            name: string;
            /** @description A turn fails if the server cannot be reached. Otherwise it goes on without the server's tools. */
            required?: boolean;
            /** @description A program that speaks MCP on its standard input and output. It runs as the session's commands do. */
            command?: string | null;
            /** @description No shell reads them. */
            args?: string[];
            /** @description Variables for the `command` alone. They are secrets. */
            env?: {
                [key: string]: components["schemas"]["Secret"];
            };
            /** @description A streamable HTTP endpoint that the session's commands could reach. */
            url?: string | null;
            /** @description Sent to the `url`. They are secrets. */
            headers?: {
                [key: string]: components["schemas"]["Secret"];
            };
            /**
             * Format: int64
             * @description For one call; 120 by default.
             */
            timeout_seconds?: number | null;
            /**
             * Format: int64
             * @description For starting or reaching the server, and again for listing its tools; 30 by default.
             */
            connect_timeout_seconds?: number | null;
        };
        /** @description What a route shows of an entry that is more than a name. */
        McpServerView: {
            name: string;
            required: boolean;
            command?: string | null;
            args: string[];
            /** @description Their names. */
            env: string[];
            url?: string | null;
            /** @description Their names. */
            headers: string[];
        };
        /** @description A prompt, or one reply of the model with its calls. */
        Message: {
            role: components["schemas"]["Role"];
            turn_id: components["schemas"]["TurnId"];
            agent_id: components["schemas"]["AgentId"];
            /**
             * Format: int64
             * @description The id of its first event.
             */
            event_id: number;
            timestamp: components["schemas"]["Timestamp"];
            content: string;
            thinking: string;
            images: components["schemas"]["ImageRef"][];
            tool_calls: components["schemas"]["MessageCall"][];
        };
        MessageCall: {
            call_id: components["schemas"]["CallId"];
            tool_name: string;
            /** @description Null until the model's reply is complete. */
            arguments?: Record<string, unknown> | null;
            kind?: components["schemas"]["ToolKind"] | null;
            /** @description Live output, until there is a result. */
            output: string;
            result?: components["schemas"]["ToolResult"] | null;
        };
        MessageList: {
            messages: components["schemas"]["Message"][];
            /**
             * Format: int64
             * @description From the last page, follow the events after this one: nothing is missed or repeated.
             */
            last_event_id: number;
            next_cursor?: string | null;
        };
        ModelList: {
            /** @description In the order of their ids. */
            models: components["schemas"]["ListedModel"][];
        };
        NewCheckpoint: components["schemas"]["Checkpoint"] & {
            /** @description What its snapshot does not hold. */
            left_out: components["schemas"]["LeftOutPath"][];
        };
        NewKey: components["schemas"]["Key"] & {
            /** @description Shown this once. */
            key: string;
        };
        /** @enum {string} */
        OnRestart: "fail" | "continue";
        /** @description Where the failure arose. */
        Origin: {
            stage: components["schemas"]["Stage"];
            agent_id: components["schemas"]["AgentId"];
            call_id?: components["schemas"]["CallId"] | null;
            /** @description `unknown_tool` for a name that the model made up. */
            tool_name?: string | null;
        };
        /** @enum {string} */
        Outcome: "completed" | "running" | "unknown" | "not_run";
        /** @enum {string} */
        OutputStream: "stdout" | "stderr";
        PendingApproval: components["schemas"]["Approval"] & {
            turn_id?: components["schemas"]["TurnId"] | null;
            agent_id: components["schemas"]["AgentId"];
            requested_at: components["schemas"]["Timestamp"];
        };
        PendingQuestion: components["schemas"]["Question"] & {
            turn_id?: components["schemas"]["TurnId"] | null;
            agent_id: components["schemas"]["AgentId"];
            asked_at: components["schemas"]["Timestamp"];
        };
        /** @enum {string} */
        Phase: "thinking" | "replied" | "faulted" | "compacting";
        /** @description A link to one of a session's ports, without its URL. */
        Preview: {
            preview_id: string;
            /** Format: int32 */
            port: number;
            expires_at: components["schemas"]["Timestamp"];
        };
        PreviewLink: components["schemas"]["Preview"] & {
            /** @description Whoever has it can use the port. */
            url: string;
        };
        PreviewList: {
            previews: components["schemas"]["Preview"][];
            next_cursor?: string | null;
        };
        /** @description Asks for a link to one of a session's ports. */
        PreviewRequest: {
            /**
             * Format: int32
             * @description On the session's own loopback. Nothing has to listen there yet.
             */
            port: number;
            /**
             * Format: int64
             * @description An hour by default.
             */
            expires_in_seconds?: number | null;
        };
        /** @description Why a request was refused. It has changed nothing. */
        Problem: {
            /** Format: int32 */
            status: number;
            /** @description For programs. */
            code: string;
            /** @description For people: the field, and the fix. */
            detail: string;
        };
        Process: {
            /** Format: int32 */
            pid: number;
            /** @description The start of its command line. */
            command: string;
        };
        PromptRequest: {
            /**
             * @description Required, here or as `?prompt=`.
             * @default
             */
            prompt?: string;
            /** @default [] */
            images?: components["schemas"]["ImageUpload"][];
            /**
             * @description With `false`, the reply is the finished turn as JSON.
             * @default null
             */
            stream?: boolean | null;
            /** @default reject */
            if_busy?: components["schemas"]["IfBusy"];
            /** @description A JSON Schema that the final answer must satisfy. The turn's `output` then holds it. */
            output_schema?: Record<string, unknown> | null;
            /**
             * @description For this turn.
             * @default {}
             */
            budget?: components["schemas"]["Budget"];
        };
        ProviderFailure: {
            /**
             * Format: int32
             * @description The HTTP status of the last attempt, if it got that far.
             */
            status?: number | null;
            /** Format: int32 */
            attempts: number;
            request_id?: string | null;
        };
        ProviderKey: {
            api_key: string;
        };
        ProviderKeyList: {
            provider_keys: components["schemas"]["StoredProviderKey"][];
        };
        /** @description A call of `ask_user`, which waits for a person's answer. */
        Question: {
            call_id: components["schemas"]["CallId"];
            question: string;
            /** @description Answers that the model suggests. Any other is taken too. */
            options: string[];
            /** Format: int64 */
            timeout_seconds: number;
        };
        /**
         * @description Where a command may have had effects. Read a value that you do not know as `unknown`.
         * @enum {string}
         */
        Reach: "workspace" | "outside" | "unknown";
        Readiness: {
            /** @description `ready` or `not_ready`. */
            status: string;
            /** @description Each is `ok` or `failed`. `candor doctor` says how to mend one. */
            checks: {
                [key: string]: string;
            };
        };
        Redirected: {
            path: string;
            tail: string;
        };
        RestoreRequest: {
            /**
             * @description Also put the files back as they were.
             * @default false
             */
            files?: boolean;
        };
        Restored: components["schemas"]["Reverted"] & {
            /** @description `restored`. */
            status: string;
            session_id: string;
            checkpoint_id: components["schemas"]["CheckpointId"];
        };
        ResumeEntry: {
            interruptId: string;
            status: components["schemas"]["ResumeStatus"];
            payload?: components["schemas"]["ResumePayload"] | null;
        };
        /** @description It refuses what it does not know: edited arguments must not be taken for permission to run the original ones. */
        ResumePayload: {
            /** @description For an approval. */
            approved?: boolean | null;
            /** @description For a question. */
            answer?: string | null;
            feedback?: string | null;
            scope?: components["schemas"]["ApprovalScope"];
        };
        ResumeRequest: {
            /** @default null */
            stream?: boolean | null;
            /** @default null */
            budget?: components["schemas"]["Budget"] | null;
        };
        /** @enum {string} */
        ResumeStatus: "resolved" | "cancelled";
        /**
         * @description Whether the same prompt may be sent again. Read a value that you do not know as `unsafe`.
         * @enum {string}
         */
        Retry: "safe" | "repeats_output" | "unsafe";
        /** @example revert_7 */
        RevertId: string;
        RevertUndone: components["schemas"]["Reverted"] & {
            /** @description Whether the conversation that a restore replaced is back too. It is, unless the session has gone on since. */
            conversation: boolean;
        };
        Reverted: {
            /** @description For `POST …/reverts/{revert_id}/undo`, which brings back what this replaced. */
            revert_id: components["schemas"]["RevertId"];
            /** @description The commands and external calls that started. What they did beyond the workspace's files stands. */
            not_undone: components["schemas"]["CallEffect"][];
            /**
             * @description Files that were left alone: a client saved them during the turn, they changed at the last moment, or they may be
             *     the only copy of something that snapshots do not hold.
             */
            skipped: string[];
            /** @description What snapshots do not hold, and so was not put back. */
            left_out: components["schemas"]["LeftOutPath"][];
        };
        /** @enum {string} */
        Role: "user" | "assistant";
        /** @enum {string} */
        RuleAction: "allow" | "ask" | "deny";
        RunAgentInput: {
            /** @description A session's id, or else the name of a session that the first message makes. */
            threadId: string;
            runId: string;
            /** @description All that the client shows. Only the latest is acted on, but a `MESSAGES_SNAPSHOT` gives the rest back. */
            messages: Record<string, unknown>[];
            /** @description They become the `client_tools` of a new session. A run is handed calls only of the tools that it lists. */
            tools?: components["schemas"]["AgUiTool"][];
            /** @description Added to the prompt. */
            context?: components["schemas"]["AgUiContext"][];
            forwardedProps?: components["schemas"]["ForwardedProps"];
            /** @description The answer to the interrupt that ended the last run. */
            resume?: components["schemas"]["ResumeEntry"][];
        };
        /** @description What an approval would allow from then on, by its scope, in words for a person. Null where that is nothing. */
        ScopeCoverage: {
            session?: string | null;
            subcommand?: string | null;
        };
        /** @description A value that is stored encrypted, is returned by no route, and is masked in output. */
        Secret: string;
        Session: {
            id: string;
            /** @description The same as `id`. */
            session_id: string;
            /** @description A path on the server, or on the session's runner. */
            workspace: string;
            /** @description Whether the server made the workspace, and will erase it with the session. */
            managed: boolean;
            created_at: components["schemas"]["Timestamp"];
            last_activity: components["schemas"]["Timestamp"];
            turn_in_progress: boolean;
            pending_approval: boolean;
            /** Format: int64 */
            last_event_id: number;
            model: string;
            /** @description The session's own list, or else the server's. */
            fallback_models?: string[];
            title?: string | null;
            metadata: Record<string, unknown>;
            approval_policy: components["schemas"]["ApprovalPolicy"];
            rules?: components["schemas"]["ToolRule"][];
            read_only?: boolean;
            /** Format: int64 */
            approval_timeout_seconds: number;
            /** Format: int32 */
            max_steps: number;
            wake_on_task_end?: boolean;
            blocked_tools: string[];
            fatal_tools: string[];
            /** @description Their names. */
            client_tools: string[];
            /** @description Their names, whether they are the operator's or the session's own. */
            mcp_servers: string[];
            /** @description Those of them that are its own, or are required. */
            mcp_details?: components["schemas"]["McpServerView"][];
            checks?: components["schemas"]["Check"][];
            ask_user?: boolean;
            web_fetch?: boolean;
            /** @description The questions that wait for an answer, children's included. Only from `GET /sessions/{id}`, and with `ask_user`. */
            pending_questions?: components["schemas"]["PendingQuestion"][] | null;
            budget: components["schemas"]["Budget"];
            /** @description The session's own choice, or else the server's. */
            on_restart?: components["schemas"]["OnRestart"];
            /** @description Absent if the workspace is on the server. */
            runner?: string | null;
            git?: components["schemas"]["GitOrigin"] | null;
            env?: {
                [key: string]: string;
            };
            /** @description Their names. */
            secrets?: string[];
        };
        SessionList: {
            sessions: components["schemas"]["Session"][];
            next_cursor?: string | null;
        };
        /** @description How a session behaves. */
        SessionOptions: {
            /**
             * @description A folder on the server. By default, a new and empty workspace that the server manages.
             * @default null
             */
            repo_path?: string | null;
            /** @default auto */
            approval_policy?: components["schemas"]["ApprovalPolicy"];
            /**
             * @description Ahead of `approval_policy`. In any order, `deny` beats `ask` beats `allow`.
             * @default []
             */
            rules?: components["schemas"]["ToolRule"][];
            /**
             * @description Only calls of the kind `read` run.
             * @default false
             */
            read_only?: boolean;
            /**
             * Format: int64
             * @description At most a day, or 30 days if `on_restart` is `continue`.
             * @default 120
             */
            approval_timeout_seconds?: number;
            /**
             * @description `PROVIDER/NAME`. By default, the server's.
             * @default null
             */
            model?: string | null;
            /**
             * @description Each takes over for the rest of a turn when the one before is unavailable or out of credit. By default, the server's.
             * @default null
             */
            fallback_models?: string[] | null;
            /**
             * @description Added to the system prompt.
             * @default null
             */
            instructions?: string | null;
            /** @default null */
            title?: string | null;
            /** @description Yours; the server only keeps it. */
            metadata?: Record<string, unknown>;
            /**
             * Format: int32
             * @description Model replies per turn, and per run of a child.
             * @default 200
             */
            max_steps?: number;
            /**
             * @description A background task that ends while the session is idle starts a turn, unless the last one failed.
             * @default false
             */
            wake_on_task_end?: boolean;
            /**
             * @description Never run, whatever the policy or an approval says.
             * @default []
             */
            blocked_tools?: string[];
            /**
             * @description Once a call of one of these has started, its failure ends the turn.
             * @default []
             */
            fatal_tools?: string[];
            /** @default [] */
            client_tools?: components["schemas"]["ClientTool"][];
            /**
             * Format: int64
             * @description How long a client has to answer a call of a client tool. The same bound as for an approval.
             * @default 300
             */
            client_tool_timeout_seconds?: number;
            /**
             * @description The MCP servers to use: the operator's, and the session's own.
             * @default []
             */
            mcp_servers?: components["schemas"]["McpEntry"][];
            /**
             * @description Commands that the server runs after edits, or before a turn that changed something may be `completed`.
             * @default []
             */
            checks?: components["schemas"]["Check"][];
            /**
             * @description Offers the tool `ask_user`. A question waits as long as an approval does.
             * @default false
             */
            ask_user?: boolean;
            /**
             * @description Offers the tool `web_fetch`, which reaches the hosts that commands can.
             * @default false
             */
            web_fetch?: boolean;
            /**
             * @description For all of the session's turns together.
             * @default {}
             */
            budget?: components["schemas"]["Budget"];
            /** @default null */
            on_restart?: components["schemas"]["OnRestart"] | null;
            /**
             * @description The runner that holds the workspace and runs the commands. By default the server's, unless there is a `repo_path`.
             * @default null
             */
            runner?: string | null;
            /** @default null */
            git?: components["schemas"]["GitOptions"] | null;
            /**
             * @description Variables that every command gets.
             * @default {}
             */
            env?: {
                [key: string]: string;
            };
            /**
             * @description As `env`, but stored encrypted, returned by no route, and masked in output.
             * @default {}
             */
            secrets?: {
                [key: string]: components["schemas"]["Secret"];
            };
        };
        /**
         * @description What is left out stays as it is. While a turn runs, only `title`, `metadata`, `approval_policy`, `rules` and
         *     `read_only` can be changed.
         */
        SessionPatch: {
            /** @default null */
            model?: string | null;
            /**
             * @description Replaces the session's list. With an empty one, no model takes over.
             * @default null
             */
            fallback_models?: string[] | null;
            /** @default null */
            title?: string | null;
            /** @description Replaces the session's metadata. */
            metadata?: Record<string, unknown> | null;
            /** @default null */
            approval_policy?: components["schemas"]["ApprovalPolicy"] | null;
            /**
             * @description Replaces the session's rules. In a running turn, they apply to each call that has not started.
             * @default null
             */
            rules?: components["schemas"]["ToolRule"][] | null;
            /**
             * @description In a running turn, it applies to each call that has not started.
             * @default null
             */
            read_only?: boolean | null;
            /** @default null */
            budget?: components["schemas"]["Budget"] | null;
            /** @default null */
            on_restart?: components["schemas"]["OnRestart"] | null;
            /**
             * @description Replaces the session's list.
             * @default null
             */
            checks?: components["schemas"]["Check"][] | null;
            /** @default null */
            ask_user?: boolean | null;
            /** @default null */
            web_fetch?: boolean | null;
            /**
             * @description Sets these names, and removes those that are null.
             * @default {}
             */
            env?: {
                [key: string]: string | null;
            };
            /**
             * @description Sets these names, and removes those that are null. A former value stays masked.
             * @default {}
             */
            secrets?: {
                [key: string]: string | null;
            };
            /** @default null */
            git?: components["schemas"]["GitPatch"] | null;
            /**
             * @description Replaces the session's list, with all of its `env` and `headers`.
             * @default null
             */
            mcp_servers?: components["schemas"]["McpEntry"][] | null;
        };
        /**
         * @description A stage of the turn pipeline.
         * @enum {string}
         */
        Stage: "resolve_session" | "load_state" | "build_context" | "run_model" | "run_tools" | "save_state" | "dispatch";
        StoredProviderKey: {
            provider: string;
            updated_at: components["schemas"]["Timestamp"];
        };
        /** @description A command: how it stands, and what it has printed. */
        Task: {
            task_id: components["schemas"]["TaskId"];
            status: components["schemas"]["TaskStatus"];
            /**
             * Format: int32
             * @description The shell's own. A failure anywhere in a pipeline counts, unless that ends in a test.
             */
            exit_code?: number | null;
            /** Format: int32 */
            signal?: number | null;
            /** @description Head and tail, if it is long. */
            stdout: string;
            /** @description Head and tail, if it is long. */
            stderr: string;
            /**
             * @description Both streams as the model reads them: in order, without escape codes, and head and tail if that is long. Left out
             *     where it is just `stdout` followed by `stderr`.
             */
            output?: string | null;
            /** Format: int64 */
            elapsed_ms: number;
            /** @description Once it has exited: the first 8 stages of its pipelines that failed, whether or not that decided `exit_code`. */
            failed_stages?: components["schemas"]["FailedStage"][];
            /** @description The end of each file that the command sends its output to. */
            redirected?: components["schemas"]["Redirected"][];
            /** @description Once it has ended: its script sends output to a file that could not be determined, or is not there. */
            redirect_not_found?: boolean;
            /**
             * Format: int64
             * @description While it runs: how long since it last printed.
             */
            silent_ms?: number | null;
            /** @description Which of its processes are alive, or once it has ended, which outlived its shell. */
            processes?: components["schemas"]["Process"][];
            /** @description It was killed on a host that cannot find every process, such as macOS, so a daemon of its may still run. */
            may_have_survivors?: boolean;
            /** @description What its sandbox asked the proxy for while it ran: at most 32 hosts that were allowed, and 32 that were not. */
            hosts?: components["schemas"]["HostContact"][];
            /** @description Left out while it is `unknown`. */
            reach?: components["schemas"]["Reach"];
            /** @description It has a terminal, all of whose output is in `stdout`. */
            tty?: boolean;
        };
        /** @example task_7 */
        TaskId: string;
        TaskList: {
            tasks: components["schemas"]["Task"][];
            next_cursor?: string | null;
        };
        TaskRef: {
            /** @description `ok`. */
            status: string;
            task_id: components["schemas"]["TaskId"];
        };
        /** @description A command of the client's own. It runs in the background, outside any turn. */
        TaskRequest: {
            command: string;
            /**
             * Format: int64
             * @description Seconds.
             */
            timeout?: number | null;
            /** @description A folder inside the workspace. */
            cwd?: string | null;
            /** @description Only the names are journalled, and told to the model. */
            env?: {
                [key: string]: string;
            };
            /** @description Runs it on a terminal, which clients can type into and attach to. */
            tty?: boolean;
            /**
             * Format: int32
             * @description The terminal's width; 80 by default.
             */
            cols?: number | null;
            /**
             * Format: int32
             * @description The terminal's height; 24 by default.
             */
            rows?: number | null;
            /** @description The model is not told of it. */
            quiet?: boolean;
        };
        /** @enum {string} */
        TaskStatus: "running" | "exited" | "timed_out" | "stopped" | "lost";
        TenantAccount: {
            name: string;
            created_at: components["schemas"]["Timestamp"];
            policy: components["schemas"]["TenantPolicy"];
        };
        /** @description Over a limit, the reply is 429 with `Retry-After`. */
        TenantLimits: {
            /**
             * Format: int32
             * @description On each node.
             * @default 6000
             */
            requests_per_minute?: number;
            /**
             * Format: int64
             * @default 10000
             */
            sessions?: number;
            /**
             * Format: int64
             * @description Sessions with a turn in progress.
             * @default 64
             */
            running_turns?: number;
            /**
             * Format: int32
             * @description On each node.
             * @default 256
             */
            streams?: number;
            /**
             * Format: int64
             * @description Input and output, in any 24 hours.
             * @default null
             */
            tokens_per_day?: number | null;
        };
        TenantList: {
            tenants: components["schemas"]["TenantAccount"][];
            next_cursor?: string | null;
        };
        TenantPolicy: {
            /**
             * @description `PROVIDER/NAME`, or `PROVIDER/*`. By default, only the server's own model.
             * @default null
             */
            models?: string[] | null;
            /**
             * @description What `repo_path` may be: a folder, or `FOLDER/*` for each folder directly inside one.
             * @default []
             */
            folders?: string[];
            /**
             * @description These run outside the sandbox, with the operator's rights.
             * @default []
             */
            mcp_servers?: string[];
            /**
             * @description Whether its commands can reach the network.
             * @default false
             */
            network?: boolean;
            /**
             * @description The only hosts that its commands can reach, through a proxy: `host`, `*.domain` or `host:port`. Not with `network`.
             * @default []
             */
            allowed_hosts?: string[];
            /**
             * @description Never use the operator's provider keys, even before the tenant has stored one of its own.
             * @default false
             */
            own_keys_only?: boolean;
            /**
             * @default {
             *       "requests_per_minute": 6000,
             *       "sessions": 10000,
             *       "running_turns": 64,
             *       "streams": 256,
             *       "tokens_per_day": null
             *     }
             */
            limits?: components["schemas"]["TenantLimits"];
            /**
             * @description The runners that its sessions may name, besides the server's default.
             * @default []
             */
            runners?: string[];
            /**
             * @description URLs that are told of its sessions' events.
             * @default []
             */
            webhooks?: components["schemas"]["Webhook"][];
        };
        /** @description A text frame to a client that is attached to a terminal. */
        TerminalEvent: {
            /** Format: int64 */
            offset: number;
            /**
             * Format: int64
             * @description How many bytes the terminal has printed so far. Those before this offset are a replay.
             */
            printed: number;
            /** @enum {string} */
            type: "output";
        } | {
            task: components["schemas"]["Task"];
            /** @enum {string} */
            type: "ended";
        } | {
            code: string;
            detail: string;
            /** @enum {string} */
            type: "error";
        };
        /** @description It has no `Debug`, since it may be a password. */
        TerminalInput: {
            /** @description As a keyboard sends it: `\n` or `\r` is Enter, and `\u0003` is Ctrl-C. */
            text: string;
        };
        /** @description A text frame from a client that is attached to a terminal. */
        TerminalRequest: {
            /** Format: int32 */
            cols: number;
            /** Format: int32 */
            rows: number;
            /** @enum {string} */
            type: "resize";
        };
        /** @description In characters. */
        TerminalSize: {
            /** Format: int32 */
            cols: number;
            /** Format: int32 */
            rows: number;
        };
        /** Format: date-time */
        Timestamp: string;
        Token: {
            /** @description Send it as a key, or as `?token=`. */
            token: string;
            expires_at: components["schemas"]["Timestamp"];
            read_only: boolean;
        };
        TokenRequest: {
            /**
             * Format: int64
             * @description An hour by default.
             */
            expires_in_seconds?: number | null;
            /** @description The token can only look: whatever could change something is 403. */
            read_only?: boolean | null;
        };
        ToolCall: {
            call_id: components["schemas"]["CallId"];
            tool_name: string;
            /** @description Exactly what will run. */
            arguments: Record<string, unknown>;
        };
        /**
         * @description What a tool can change.
         * @enum {string}
         */
        ToolKind: "read" | "write" | "exec" | "external";
        ToolResult: {
            is_error: boolean;
            /** @description What the model reads. */
            display_result: string;
            result?: Record<string, unknown> | null;
            outcome: components["schemas"]["Outcome"];
            images: components["schemas"]["ImageRef"][];
        };
        ToolResultRequest: {
            call_id: components["schemas"]["CallId"];
            /** @description What the model reads. */
            content: string;
            is_error?: boolean;
            /** @description Ends the turn as `tool_fatal`. */
            fatal?: boolean;
        };
        /** @description Allows, asks about or denies the calls that it matches, ahead of `approval_policy`. */
        ToolRule: {
            /** @description A glob for the tool's name. */
            tool: string;
            /** @description For `bash_run`: a glob for one command of a script, such as `git push *`. */
            command?: string | null;
            /** @description For the file tools: a glob for a path in the workspace, as in `.gitignore`. */
            path?: string | null;
            action: components["schemas"]["RuleAction"];
        };
        /** @enum {string} */
        TrimReason: "tokens" | "images" | "bytes";
        Turn: {
            turn_id: components["schemas"]["TurnId"];
            status: components["schemas"]["TurnStatus"];
            reason?: components["schemas"]["BlockReason"] | null;
            prompt: string;
            /** @description What the root agent wrote, voided attempts left out. */
            text: string;
            /** @description Its last reply alone. */
            final_text?: string;
            /** @description The validated answer, if the prompt had an `output_schema`. */
            output?: unknown;
            /** @description Children, retries and summaries included. */
            usage: components["schemas"]["Usage"];
            /**
             * Format: double
             * @description Where the operator has configured prices.
             */
            cost?: number | null;
            effects: components["schemas"]["Effects"];
            failure?: components["schemas"]["Failure"] | null;
            resumed_from?: components["schemas"]["TurnId"] | null;
            woken_by?: components["schemas"]["TaskId"] | null;
            created_at: components["schemas"]["Timestamp"];
            ended_at?: components["schemas"]["Timestamp"] | null;
        };
        /** @example turn_7 */
        TurnId: string;
        TurnList: {
            turns: components["schemas"]["Turn"][];
            next_cursor?: string | null;
        };
        TurnRef: {
            turn_id?: components["schemas"]["TurnId"] | null;
        };
        /** @enum {string} */
        TurnStatus: "queued" | "running" | "completed" | "blocked" | "failed";
        UiApproval: {
            id: string;
            approved?: boolean | null;
            reason?: string | null;
        };
        UiMessage: {
            id: string;
            role: string;
            parts: components["schemas"]["UiPart"][];
        };
        UiPart: {
            type: string;
            text?: string | null;
            url?: string | null;
            toolCallId?: string | null;
            state?: string | null;
            providerExecuted?: boolean | null;
            toolMetadata?: unknown;
            output?: unknown;
            errorText?: string | null;
            approval?: components["schemas"]["UiApproval"] | null;
        };
        UndoRequest: {
            /** @description Replaces files that have changed since, too. They are kept, so this can be undone in turn. */
            force?: boolean;
        };
        /** @description Tokens, as providers report them. */
        Usage: {
            /**
             * Format: int64
             * @description Includes the cached tokens.
             */
            input_tokens: number;
            /**
             * Format: int64
             * @description Includes reasoning.
             */
            output_tokens: number;
            /** Format: int64 */
            cache_read_tokens: number;
            /** Format: int64 */
            cache_write_tokens: number;
        };
        UsageReport: {
            /** @description One for each request to a provider, oldest first. */
            attempts: components["schemas"]["Attempt"][];
            /** @description Of all pages. */
            total: components["schemas"]["Usage"];
            next_cursor?: string | null;
        };
        /** @description The data of the event `ready` or `changed`. */
        WatchEvent: components["schemas"]["WatchReady"] | components["schemas"]["FilesChanged"];
        WatchReady: Record<string, unknown>;
        /** @description A URL that is told of a tenant's events. */
        Webhook: {
            /** @description `http` or `https`. A host name must resolve to public addresses only. */
            url: string;
            /** @description `whsec_` and 24 to 64 bytes in base64. It is never returned. Leave it out to keep the one stored for this `url`. */
            secret?: string | null;
            /** @description By default `TurnEnd`, `Error`, `ApprovalRequest` and `QuestionAsked`. */
            events?: components["schemas"]["WebhookEvent"][];
        };
        /**
         * @description The events that a receiver can ask for. A turn's beginning and ending are the root agent's.
         * @enum {string}
         */
        WebhookEvent: "TurnBegin" | "TurnEnd" | "Error" | "ApprovalRequest" | "ApprovalResponse" | "QuestionAsked" | "TaskEnded" | "SessionClosed";
        /** @description The body of a webhook. It holds no payload: read the event itself for that. */
        WebhookMessage: {
            type: components["schemas"]["WebhookEvent"];
            session_id: string;
            turn_id?: components["schemas"]["TurnId"] | null;
            /**
             * Format: int64
             * @description The event's `id` in the session's stream.
             */
            event_id: number;
            /** @description Of the event, and not of this delivery. */
            timestamp: components["schemas"]["Timestamp"];
            /** @description Absent for the sessions of the server's owner. */
            tenant?: string | null;
            completion_status?: components["schemas"]["Completion"] | null;
            code?: components["schemas"]["FailureCode"] | null;
            effects?: components["schemas"]["Effects"] | null;
            task_id?: components["schemas"]["TaskId"] | null;
        };
        Written: {
            /** @description As the `ETag` header has it. */
            etag: string;
        };
    };
    responses: {
        /** @description Refused. Below 500, nothing was changed. */
        Refusal: {
            headers: {
                [name: string]: unknown;
            };
            content: {
                "application/problem+json": components["schemas"]["Problem"];
            };
        };
    };
    parameters: never;
    requestBodies: never;
    headers: never;
    pathItems: never;
}
