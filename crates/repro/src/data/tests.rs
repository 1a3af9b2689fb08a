use proptest::prelude::*;

use super::*;

fn floats(name: &str, file: &[u8]) -> Result<Vec<f64>, String> {
    let bytes = Data::open(name, &file.into())?.bytes(Element::F32, false)?;
    Ok(Element::F32.bits_in(&bytes).map(|bits| Element::F32.decode(bits).as_f64()).collect())
}

fn npy(header: &str, body: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), body].concat()
}

#[test]
fn text_is_read_as_people_save_it() {
    let utf16: Vec<u8> = "\u{feff}1.5,-2\r\n3,40".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for file in [
        &b"1.5 -2\n3 4e1\n"[..],
        b"\xef\xbb\xbf1.5,-2\r\n3,40\r\n",
        b"1.5,-2\r3,40\r",
        b"My data\nx,y\n\n1.5, -2,\n,,\n3, 040,\n",
        b"# made by numpy, 2 rows\n1.5;-2 # first\n3;0x28\n",
        b"\"1.5\"\t\"-2\"\n+3\t40.f\n",
        b"1.5,\t-2,\t3,\t40",
        &utf16,
    ] {
        assert_eq!(floats("a.csv", file), Ok(vec![1.5, -2.0, 3.0, 40.0]), "{}", String::from_utf8_lossy(file));
    }
}

#[test]
fn doubtful_text_is_refused_with_its_line() {
    for (file, cause) in [
        ("1,5;2,5", "line 1 has `1,5`"),
        ("x\n1\n\n\"1,234\"", "line 4 has `1,234`"),
        ("x\n\"\"\n3", "line 2 has an empty cell"),
        ("x\n1\n\"\"\n3", "line 3 has an empty cell"),
        ("1,,3", "line 1 has an empty cell"),
        ("1\n2\ntotal 3", "line 3 has `total`"),
        ("1\n#N/A\n3", "line 2 has `#N/A`"),
        ("x\n#DIV/0!\n3", "line 2 has `#DIV/0!`"),
        ("x\nn/a\n3", "line 2 has `n/a`"),
        ("x\n１\n3", "line 2 has `１`"),
        ("", "no numbers"),
    ] {
        let error = floats("a.csv", file.as_bytes()).unwrap_err();
        assert!(error.contains(cause), "{file}: {error}");
    }
}

#[test]
fn npy_is_converted_to_the_buffers_type() {
    let doubles = [1.5f64.to_le_bytes(), (-2f64).to_le_bytes()].concat();
    let header = "{'descr': '<f8', 'fortran_order': False, 'shape': (1, 2), }";
    assert_eq!(floats("a.npy", &npy(header, &doubles)), Ok(vec![1.5, -2.0]));
    let big_endian = npy("{'descr': '>i2', 'fortran_order': True, 'shape': (2,), }", &[1, 0, 0xFF, 0xFE]);
    assert_eq!(floats("a.npy", &big_endian), Ok(vec![256.0, -2.0]));
    let as_integers = Data::open("a.npy", &npy(header, &doubles).into()).unwrap().bytes(Element::I32, false);
    assert!(as_integers.unwrap_err().contains("1.5 does not fit in i32"));
}

#[test]
fn broken_binary_files_are_refused() {
    for (name, file, cause) in [
        ("a.npy", b"1 2 3".to_vec(), "not a whole .npy"),
        ("a.npy", npy("{'descr': '<f4', 'fortran_order': False, 'shape': (2,), }", &[0; 4]), "cut short"),
        ("a.npy", npy("{'descr': '<f4', 'fortran_order': True, 'shape': (2, 2), }", &[0; 16]), "Fortran"),
        ("a.npy", npy("{'descr': '|O', 'fortran_order': False, 'shape': (1,), }", &[0; 8]), "dtype"),
        ("a.bin", vec![0; 6], "6 bytes"),
        ("a.xlsx", vec![0; 4], "name it"),
    ] {
        let error = floats(name, &file).unwrap_err();
        assert!(error.contains(cause) && error.contains(name), "{error}");
    }
}

proptest! {
    #[test]
    fn any_text_gives_numbers_or_a_message(text in "[0-9é#\"\r\n\t ,;.ex-]{0,30}") {
        match floats("a.txt", text.as_bytes()) {
            Ok(numbers) => prop_assert!(numbers.len() <= text.len()),
            Err(message) => prop_assert!(message.contains("a.txt")),
        }
    }
}
