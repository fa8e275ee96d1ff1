"""Vector code for kernels, in plain LLVM. Arrays are contiguous.

Every processor gives the same bits, except that one with no fused multiply-add rounds `fused` twice: doing it in
software would be a hundred times as slow.

Take the first tool that fits:

1. A plain loop, if no step depends on another. LLVM vectorises it, even around `powers.lane_exp` and `lane_log`.
2. `sweeps`, for one pass along doubles that ends in sums or maxima, which LLVM may not reorder. A sweep compiles
   fastest, and handles the ragged end itself. `formulas` has the common ones.
3. `vectors`, to hold values in registers from step to step, or for another type or width. `folds` makes one number of
   a vector, `runs` deals with a ragged end, `tables` works on whole rows, and `pairs` multiplies 16-bit integers.
4. A new intrinsic, made of the pieces in `code`.

Room for vectors comes from `aligned`. `hints` changes how fast a kernel runs or compiles, and never its result.
"""
