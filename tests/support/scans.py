"""Writes one volume in each scan format. Volumes are nibabel images, so a twin is at hand."""

import zipfile
import zlib
from io import BytesIO

import nrrd
import numpy as np
import tifffile
from pydicom import Dataset, FileMetaDataset, dcmwrite, uid

TO_LPS = np.diag([-1.0, -1, 1, 1])


def dicom_dataset(pixels, photometric="MONOCHROME2", bits=None, **fields):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.SOPClassUID, dataset.SOPInstanceUID = uid.CTImageStorage, "2.25.1"
    dataset.SeriesInstanceUID = "2.25.2"
    bits = bits or 8 * pixels.itemsize
    dataset.set_pixel_data(np.ascontiguousarray(pixels), photometric, bits)
    dataset.update(fields)
    return dataset


def saved(dataset):
    dcmwrite(file := BytesIO(), dataset, enforce_file_format=True)
    return file.getvalue()


def dicom(pixels, *arguments, **fields):
    return saved(dicom_dataset(pixels, *arguments, **fields))


def geometry_of(volume, index):
    affine = (TO_LPS @ volume.affine).round(6)
    sizes = np.linalg.norm(affine[:3, :2], axis=0)
    return {
        "ImagePositionPatient": list((affine @ [0, 0, index, 1])[:3].round(6)),
        "ImageOrientationPatient": list((affine[:3, :2] / sizes).T.ravel().round(8)),
        "PixelSpacing": list(sizes[::-1].round(6)),
    }


def series(volume, **fields):
    """A file for each slice, stored with an intercept of its own, and numbered misleadingly."""
    pages = np.asarray(volume.dataobj).T.round()
    return [
        dicom(
            (page + 2000 + index).astype("u2"),
            **{"RescaleSlope": 1, "RescaleIntercept": -2000 - index, "InstanceNumber": index % 3},
            **geometry_of(volume, index) | fields,
        )
        for index, page in enumerate(pages)
    ]


def enhanced(volume):
    def item(**fields):
        (dataset := Dataset()).update(fields)
        return [dataset]

    pages, first = np.asarray(volume.dataobj).T, geometry_of(volume, 0)
    shared = item(
        PlaneOrientationSequence=item(ImageOrientationPatient=first["ImageOrientationPatient"]),
        PixelMeasuresSequence=item(PixelSpacing=first["PixelSpacing"]),
        PixelValueTransformationSequence=item(RescaleSlope=0.5, RescaleIntercept=-1024),
    )
    positions = (geometry_of(volume, n)["ImagePositionPatient"] for n in range(len(pages)))
    own = [item(PlanePositionSequence=item(ImagePositionPatient=at))[0] for at in positions]
    stored = (2 * (pages.astype(int) + 1024)).astype("u2")
    return dicom(
        stored, SharedFunctionalGroupsSequence=shared, PerFrameFunctionalGroupsSequence=own
    )


def as_nrrd(volume, space="left-posterior-superior", encoding="gzip"):
    affine = TO_LPS @ volume.affine if space.startswith("left") else volume.affine
    header = {"space": space, "space directions": affine[:3, :3].T, "space origin": affine[:3, 3]}
    nrrd.write(file := BytesIO(), np.asarray(volume.dataobj), header | {"encoding": encoding})
    return file.getvalue()


def as_metaimage(volume, data_file="LOCAL", compressed=False):
    """The header and the data."""
    affine, data = TO_LPS @ volume.affine, np.asarray(volume.dataobj, "<i2").tobytes("F")
    sizes = np.linalg.norm(affine[:3, :3], axis=0)
    fields = {
        "ObjectType": "Image",
        "NDims": 3,
        "CompressedData": compressed,
        "TransformMatrix": (affine[:3, :3] / sizes).T,
        "Offset": affine[:3, 3],
        "ElementSpacing": sizes,
        "DimSize": volume.shape,
        "ElementType": "MET_SHORT",
        "ElementDataFile": data_file,
    }
    lines = (f"{key} = {' '.join(map(str, np.ravel(value)))}\n" for key, value in fields.items())
    return "".join(lines).encode(), zlib.compress(data) if compressed else data


def as_tiff(values, **options):
    tifffile.imwrite(file := BytesIO(), values, **options)
    return file.getvalue()


def zipped(files):
    with zipfile.ZipFile(file := BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder
