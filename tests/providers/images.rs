//! The image budget: count, bytes and pixels.

use std::io::Cursor;

use super::{most, on, retry_codes, screenshot, strict, too_many_images};
use crate::harness::*;

fn screenshots(rig: &Rig, count: u32) -> Vec<Part> {
    (0..count).map(|number| screenshot(rig, number)).collect()
}

/// Pictures of about 40 kB each, which no encoder can shrink.
fn heavy_screenshots(rig: &Rig, count: u64) -> Vec<Part> {
    let save = |number| {
        let (mut random, mut file) = (fastrand::Rng::with_seed(number), Cursor::new(Vec::new()));
        let noise = ::image::GrayImage::from_fn(200, 200, |_, _| ::image::Luma([random.u8(..)]));
        noise.write_to(&mut file, ::image::ImageFormat::Png).unwrap();
        rig.write(&format!("{number}.png"), file.into_inner());
        call("file_read", json!({"path": format!("{number}.png")}))
    };
    (0..count).map(save).collect()
}

fn sizes(request: &Request) -> Vec<(u32, u32)> {
    let pictures = request.images().into_iter().map(|file| ::image::load_from_memory(&file).unwrap());
    pictures.map(|picture| (picture.width(), picture.height())).collect()
}

fn look(session: &Session, files: &[Vec<u8>]) -> Turn {
    session.prompt_with(json!({"prompt": "Look.", "images": files.iter().map(|file| image(file)).collect::<Value>()}))
}

#[test]
fn a_stated_count_is_never_passed_and_the_oldest_go_several_at_a_time() {
    let rig = Setup::new().provider("max_images = 8").start();
    for provider in PROVIDERS {
        strict(&rig, screenshots(&rig, 20), |_| None);
        let turn = rig.session_with(on(provider), script![]).prompt("Go.").ok();
        assert_eq!(sizes(&rig.model.last()).pop(), Some((16 + 19, 16)));
        assert_eq!(turn.all("ContextTrimmed").len(), 3);
        turn.all("ContextTrimmed")[0].assert_fits(json!({"reason": "images", "left_out": {"images": 5}}));
    }
    assert_eq!(most(&rig, |request| request.images().len()), 8);
}

#[test]
fn one_reply_or_one_prompt_can_hold_more_than_the_limit() {
    let rig = Setup::new().provider("max_images = 3").start();
    let session = rig.session(script![screenshots(&rig, 7)]);
    look(&session, &[1, 2, 3, 4, 5].map(|side| png(side, side, 0))).ok();
    assert_eq!(sizes(&rig.model.request(0)), [(3, 3), (4, 4), (5, 5)]);
    assert_eq!(sizes(&rig.model.request(1)), [(20, 16), (21, 16), (22, 16)]);
}

#[test]
fn an_image_that_was_left_out_can_be_seen_again() {
    let rig = Setup::new().provider("max_images = 1").start();
    let as_the_note_says = Reply::with(|request| {
        let text = request.text();
        let id = text.split("blob:").nth(1).unwrap().split(']').next().unwrap();
        call("file_read", json!({"path": format!("blob:{id}")}))
    });
    let unknown = ["blob:nonesuch", "blob:../../x", "blob:"].map(|path| call("file_read", json!({"path": path})));
    let session = rig.session(script![screenshot(&rig, 0), as_the_note_says, unknown.to_vec()]);
    let turn = look(&session, &[png(9, 9, 0)]).ok();
    assert_eq!((sizes(&rig.model.request(1)), sizes(&rig.model.request(2))), (vec![(16, 16)], vec![(9, 9)]));
    assert!(turn.results()[2..].iter().all(|result| result["is_error"] == true));
}

#[test]
fn an_unknown_count_is_learnt_from_one_refusal_and_outlives_a_restart() {
    let rig = Rig::start();
    let session = rig.session(script![]);
    let refuse = |request: &Request| (request.images().len() > 8).then(too_many_images);
    strict(&rig, screenshots(&rig, 20), refuse);
    assert_eq!(retry_codes(&session.prompt("Go.").ok()), ["too_many_images"]);
    rig.server.crash();
    strict(&rig, screenshots(&rig, 12), refuse);
    assert_eq!(retry_codes(&session.prompt("Again.").ok()), [""; 0]);
}

#[test]
fn a_count_that_the_refusal_does_not_name_is_found() {
    let rig = Setup::new().toml("retry.max_attempts = 1").start();
    strict(&rig, vec![], |request| (request.images().len() > 2).then(|| Http::saying(400, "Too many images.").into()));
    look(&rig.session(script![]), &(1..=20).map(|side| png(side, 1, 0)).collect::<Vec<_>>()).ok();
    assert_eq!(sizes(&rig.model.last()).pop(), Some((20, 1)));
}

#[test]
fn a_model_without_vision_is_told_what_it_cannot_see() {
    let rig = Rig::start();
    let blind = Http::saying(500, "image input is not supported");
    strict(&rig, screenshots(&rig, 2), move |request| (!request.images().is_empty()).then(|| blind.clone().into()));
    assert_eq!(retry_codes(&rig.session(script![]).prompt("Go.").ok()), ["too_many_images"]);
    assert_contains(rig.model.last().news(), "cannot be sent");
}

#[test]
fn an_image_that_the_provider_cannot_read_does_not_wedge_the_session() {
    let rig = Rig::start();
    let session = rig.session(script![Http::saying(400, "Could not process image")]);
    assert_eq!(retry_codes(&look(&session, &[png(9, 9, 0)]).ok()), ["bad_image"]);
    look(&session, &[png(7, 7, 0)]).ok();
    assert_eq!(sizes(&rig.model.last()), [(7, 7)]);
}

#[test]
fn a_stated_size_is_never_passed() {
    let rig = Setup::new().provider("max_request_bytes = 300000").start();
    strict(&rig, heavy_screenshots(&rig, 14), |_| None);
    let turn = rig.session(script![]).prompt("Go.").ok();
    assert_eq!(turn.all("ContextTrimmed")[0]["reason"], "bytes");
    assert!(most(&rig, |request| request.size) <= 300_000 && !rig.model.last().images().is_empty());
}

#[test]
fn an_unknown_size_is_learnt_from_one_413() {
    let rig = Rig::start();
    let too_large = Http::new(413, "<html>413 Request Entity Too Large</html>");
    strict(&rig, heavy_screenshots(&rig, 14), move |request| {
        (request.size > 300_000).then(|| too_large.clone().into())
    });
    let turn = rig.session(script![]).prompt("Go.").ok();
    assert_eq!((retry_codes(&turn), turn.results().len()), (vec!["request_too_large"], 14));
}

#[test]
fn pixels_are_cut_on_entry_then_to_a_stated_side_then_to_a_learnt_one() {
    let rig = Setup::new().toml("providers.claude.max_image_side = 1000").start();
    let session = rig.session(script![]);
    look(&session, &[png(4000, 40, 0)]).ok();
    assert_eq!(sizes(&rig.model.last()), [(2000, 20)]);
    session.patch(on("claude")).ok();
    session.prompt("Again.").ok();
    assert_eq!(sizes(&rig.model.last()), [(1000, 10)]);
    rig.model.script(script![Http::saying(400, "image dimensions exceed max allowed size: 400 pixels")]);
    session.prompt("Again.").ok();
    assert_eq!(sizes(&rig.model.last()), [(400, 4)]);
}

#[test]
fn what_only_looks_like_an_image_never_reaches_the_model() {
    let rig = Rig::start();
    let cut_short = png(300, 300, 7)[..60].to_vec();
    rig.write("page.png", "<Error>AccessDenied</Error>");
    rig.write("cut.png", &cut_short);
    let reads = ["page.png", "cut.png"].map(|path| call("file_read", json!({"path": path})));
    let session = rig.session(script![reads.to_vec()]);
    let before = session.prompt("Go.").ok().events;
    assert_eq!(rig.model.last().images().len(), 0);

    for file in [b"not an image".as_slice(), &cut_short] {
        let body = json!({"prompt": "Look.", "images": [image(&png(9, 9, 0)), image(file)]});
        assert_contains(session.post("/prompt", body).refused(422), "images[1]");
    }
    assert_eq!(session.journal(), before);
}

#[test]
fn images_are_served_as_blobs_and_are_not_in_events() {
    let rig = Rig::start();
    let session = rig.session(script![screenshot(&rig, 0)]);
    let turn = look(&session, &[png(9, 9, 0)]).ok();
    for (event, file) in [(turn.one("TurnBegin"), png(9, 9, 0)), (turn.results()[0], png(16, 16, 0))] {
        assert_lacks(event.to_string(), image(&file)["data"].str());
        let route = format!("/blobs/{}", event["images"][0]["blob_id"].str());
        let blob = session.get(&route);
        assert_eq!((blob.header("content-type"), &blob.body), ("image/png", &file));
        rig.session(script![]).get(&route).refused(404);
    }
    session.get("/blobs/..%2F..%2Fx").refused(404);
}
