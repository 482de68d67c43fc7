//! Images on entry.

use std::io::Cursor;

use image::{DynamicImage, ImageEncoder, ImageFormat, Rgb, RgbImage, Rgba, RgbaImage};

use super::*;

fn saved(image: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    image.into().write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

fn gradient(width: u32, height: u32, format: ImageFormat) -> Vec<u8> {
    saved(RgbImage::from_fn(width, height, |x, y| Rgb([x as u8, y as u8, (x * y) as u8])), format)
}

#[track_caller]
fn check(bytes: &[u8], max_side: u32, expected: (&str, u32, u32)) -> Picture {
    let picture = picture(bytes, max_side).unwrap();
    assert_eq!((picture.media_type, picture.width, picture.height), expected);
    let decoded = image::load_from_memory_with_format(&picture.bytes, ImageFormat::from_mime_type(expected.0).unwrap());
    assert_eq!(decoded.map(|image| (image.width(), image.height())).unwrap(), (expected.1, expected.2));
    picture
}

#[test]
fn small_originals_are_kept_and_others_are_fitted() {
    for (format, media_type) in [(ImageFormat::Png, "image/png"), (ImageFormat::Jpeg, "image/jpeg")] {
        let bytes = gradient(80, 40, format);
        assert_eq!(check(&bytes, 80, (media_type, 80, 40)).bytes, bytes);
        check(&bytes, 20, (media_type, 20, 10));
        check(&gradient(1, 300, format), 20, (media_type, 1, 20));
        let trailed = check(&[&bytes[..], b"trailer"].concat(), 80, (media_type, 80, 40));
        assert!(!trailed.bytes.ends_with(b"trailer"));
    }
    for format in [ImageFormat::Gif, ImageFormat::WebP] {
        check(&gradient(16, 8, format), 80, ("image/png", 16, 8));
    }
}

#[test]
fn a_heavy_image_becomes_a_jpeg_on_white() {
    let mut rng = fastrand::Rng::with_seed(1);
    let noise = RgbaImage::from_fn(800, 800, |_, y| Rgba(if y < 16 { [0; 4] } else { rng.u32(..).to_le_bytes() }));
    let picture = check(&saved(noise, ImageFormat::Png), MAX_IMAGE_SIDE, ("image/jpeg", 800, 800));
    assert!(picture.bytes.len() <= MAX_IMAGE_BYTES);
    assert_eq!(image::load_from_memory(&picture.bytes).unwrap().into_rgb8()[(0, 0)], Rgb([255; 3]));
}

#[test]
fn a_photo_is_turned_upright() {
    let quarter_turn = b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0";
    let mut bytes = Vec::new();
    let mut encoder = image::codecs::jpeg::JpegEncoder::new(&mut bytes);
    encoder.set_exif_metadata(quarter_turn.to_vec()).unwrap();
    encoder.encode_image(&RgbImage::new(40, 20)).unwrap();
    check(&bytes, 100, ("image/jpeg", 20, 40));
}

#[test]
fn bad_images_are_refused_with_the_cause() {
    for bytes in [&b""[..], b"<Error>AccessDenied</Error>", b"BM a bitmap"] {
        assert_eq!(picture(bytes, 100), Err(BadImage::Unknown));
    }
    for format in [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::Gif, ImageFormat::WebP] {
        let bytes = gradient(64, 64, format);
        assert_eq!(picture(&bytes[..bytes.len() * 2 / 3], 100), Err(BadImage::Damaged), "{format:?}");
    }
    let mut bomb = gradient(8, 8, ImageFormat::Gif);
    bomb[6..10].fill(0xFF);
    assert_eq!(picture(&bomb, 100), Err(BadImage::TooLarge));
}

#[test]
fn a_read_goes_by_content_and_not_by_name() {
    let project = Project::with(&[("shot.png", "<Error>AccessDenied</Error>"), ("notes", "GIF89a is a format")]);
    let png = gradient(30, 20, ImageFormat::Png);
    project.set("data.txt", &png);
    project.set("cut.png", &png[..60]);
    assert_eq!(project.page("data.txt", None, None).unwrap().image.unwrap().bytes, png);
    assert_eq!(project.read("shot.png").unwrap(), "<Error>AccessDenied</Error>");
    assert_eq!(project.read("notes").unwrap(), "GIF89a is a format");
    refused(project.read("cut.png"), "damaged");
}
