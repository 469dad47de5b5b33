"""From files to pixels, voxels and mask codes. A rare format loads its library at first use."""
