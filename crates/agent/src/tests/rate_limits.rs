//! Who waits for a rate limit, and for how long, on a clock that jumps.

use std::time::{Duration, Instant};

use candor_models::{Model, Providers};
use candor_protocol::AgentId;
use candor_store::TenantId;

use crate::rate_limits::{Hold, RateLimits, Sender};

struct Node {
    limits: RateLimits,
    model: Model,
    tenants: [TenantId; 2],
    start: Instant,
}

fn model(name: &str) -> Model {
    Providers::new(Default::default(), &Default::default(), false, &|_| None).unwrap().model(name).unwrap()
}

impl Node {
    fn new() -> Self {
        let tenants = ["one", "two"].map(|name| TenantId::parse(name).unwrap());
        Self { limits: RateLimits::default(), model: model("ollama/m"), tenants, start: Instant::now() }
    }

    fn by<'a>(&'a self, tenant: usize, session: &'a str) -> Sender<'a> {
        Sender { model: &self.model, tenant: &self.tenants[tenant], session, agent: AgentId::ROOT, tokens: 1000 }
    }

    fn refused(&self, sender: Sender<'_>, delay_ms: u64, at_ms: u64) -> u128 {
        let at = self.start + Duration::from_millis(at_ms);
        self.limits.refused(sender, Duration::from_millis(delay_ms), at).as_millis()
    }

    fn wait(&self, sender: Sender<'_>, at_ms: u64) -> Option<u128> {
        self.limits.hold(sender, self.start + Duration::from_millis(at_ms)).map(|hold| hold.delay.as_millis())
    }
}

#[test]
fn sessions_wait_together_and_return_one_by_one() {
    let node = Node::new();
    assert!(!node.limits.stands(&node.model, node.start));
    assert_eq!(["a", "b"].map(|session| node.refused(node.by(0, session), 2000, 0)), [2000, 2100]);
    assert_eq!(["c", "d"].map(|session| node.wait(node.by(0, session), 500)), [Some(1700), Some(1800)]);
    assert_eq!(node.wait(node.by(0, "e"), 2000), None);
}

#[test]
fn a_crowd_is_spread_within_a_bound_and_another_tenant_does_not_stand_behind_it() {
    let node = Node::new();
    node.refused(node.by(0, "a"), 2000, 0);
    assert_eq!((0..1000).filter_map(|_| node.wait(node.by(0, "b"), 0)).max(), Some(21_900));
    assert_eq!(node.wait(node.by(1, "c"), 0), Some(2100));
}

#[test]
fn another_key_another_model_and_a_much_smaller_request_do_not_wait() {
    let node = Node::new();
    node.refused(node.by(0, "a"), 2000, 0);
    let (other, own_key, sender) = (model("ollama/n"), node.model.clone().with_key(Some("k".into())), node.by(1, "b"));
    for sender in [Sender { model: &other, ..sender }, Sender { model: &own_key, ..sender }] {
        assert_eq!(node.wait(sender, 0), None);
    }
    let small = Sender { tokens: 499, ..sender };
    assert_eq!(node.wait(small, 0), None);
    node.refused(Sender { session: "c", ..small }, 2000, 0);
    assert!(node.wait(small, 0).is_some());
}

#[test]
fn one_tenants_refusals_hold_the_others_only_once_in_a_row() {
    let node = Node::new();
    node.refused(node.by(0, "a"), 1000, 0);
    node.refused(node.by(0, "b"), 900_000, 999);
    assert_eq!(node.wait(node.by(1, "c"), 1000), None);
    node.refused(node.by(0, "a"), 2000, 1000);
    assert_eq!((node.wait(node.by(1, "c"), 1000), node.wait(node.by(0, "b"), 1000)), (None, Some(2100)));
    node.refused(node.by(1, "c"), 2000, 1000);
    assert!(node.wait(node.by(1, "d"), 1000).is_some());
}

#[test]
fn a_long_wait_is_shared_for_a_minute() {
    let node = Node::new();
    assert_eq!(node.refused(node.by(0, "a"), 900_000, 0), 900_000);
    let hold = Hold { delay: Duration::from_millis(60_100), is_long: true };
    assert_eq!(node.limits.hold(node.by(0, "b"), node.start), Some(hold));
    assert_eq!(node.wait(node.by(0, "a"), 0), None, "its client may resume it");
}

#[test]
fn a_tenant_has_only_its_share_of_what_is_remembered() {
    let node = Node::new();
    let made_up: Vec<_> = (0..100).map(|number| model(&format!("ollama/{number}"))).collect();
    made_up.iter().for_each(|model| _ = node.refused(Sender { model, ..node.by(0, "a") }, 1000, 0));
    assert_eq!(made_up.iter().filter(|model| node.limits.stands(model, node.start)).count(), 64);
    node.refused(node.by(1, "b"), 1000, 0);
    assert!(node.limits.stands(&node.model, node.start));
}
