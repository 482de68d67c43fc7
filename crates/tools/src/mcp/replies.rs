//! Bounds our replies to a server's own requests, such as `ping`. rmcp keeps a task for each until it is written, so a
//! server that asks and never reads would fill the memory.

use std::sync::Arc;

use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use tokio::sync::Semaphore;

const MAX_UNSENT_REPLIES: usize = 64;

/// A transport that drops a reply when too many are waiting to be written.
pub(super) struct BoundedReplies<T> {
    transport: T,
    room: Arc<Semaphore>,
}

impl<T> BoundedReplies<T> {
    pub fn new(transport: T) -> Self {
        Self { transport, room: Arc::new(Semaphore::new(MAX_UNSENT_REPLIES)) }
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for BoundedReplies<T> {
    type Error = T::Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        let is_reply = matches!(message, JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_));
        let permit = is_reply.then(|| Arc::clone(&self.room).try_acquire_owned()).transpose();
        let sending = permit.map(|permit| (permit, self.transport.send(message)));
        async move {
            let Ok((_permit, sending)) = sending else { return Ok(()) };
            sending.await
        }
    }

    fn receive(&mut self) -> impl Future<Output = Option<ServerJsonRpcMessage>> + Send {
        self.transport.receive()
    }

    fn close(&mut self) -> impl Future<Output = Result<(), T::Error>> + Send {
        self.transport.close()
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use rmcp::transport::async_rw::AsyncRwTransport;
    use serde_json::{from_value, json};
    use tokio::io::{AsyncReadExt, duplex, empty};

    use super::*;

    #[tokio::test]
    async fn replies_past_the_bound_are_dropped_and_requests_never_are() {
        let (ours, mut theirs) = duplex(1 << 20);
        let mut transport = BoundedReplies::new(AsyncRwTransport::new_client(empty(), ours));
        let reply = json!({"jsonrpc": "2.0", "id": 1, "result": {}});
        let mut burst = vec![reply.clone(); 1000];
        burst.push(json!({"jsonrpc": "2.0", "id": 2, "method": "ping"}));
        for messages in [burst, vec![reply]] {
            let unsent: Vec<_> =
                messages.into_iter().map(|it| transport.send(from_value(it).unwrap()).boxed()).collect();
            for sending in unsent {
                sending.await.unwrap();
            }
        }
        drop(transport);
        let mut heard = String::new();
        theirs.read_to_string(&mut heard).await.unwrap();
        assert_eq!((heard.matches("result").count(), heard.matches("ping").count()), (MAX_UNSENT_REPLIES + 1, 1));
    }
}
