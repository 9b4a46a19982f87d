"""A ridge classifier whose features may be too large for memory. Its entry points are in fitting.py.

**The problem.** Ridge regression on one-hot labels finds the coefficients W and the intercept b that minimise

    Σᵢ wᵢ ‖xᵢ W + b − yᵢ‖² + λ ‖W‖²

where xᵢ is an image's standardised features, yᵢ is its one-hot label, and the sample weights wᵢ sum to 1. Centring the
features and the labels on their weighted means removes the intercept. With X (N images × D features) and Y (N × C
classes) for the centred tables, and w for the diagonal matrix of the sample weights, the solution is

    W = (XᵀwX + λI)⁻¹ XᵀwY

The code stores Wᵀ, which is C×D like the weight of an `nn.Linear`.

**One decomposition serves every penalty.** The penalty λ is chosen from 13 values by validation on the training
images. If the covariance is XᵀwX = V diag(s) Vᵀ, then its regularised inverse is V diag(1 / (s + λ)) Vᵀ. So each solver
computes one eigendecomposition, after which another λ only costs a division and a matrix product.

**Three solvers** differ in the matrix that they decompose:

    exact.py     The N×N Gram matrix of the images, for up to 1,024 of them. It also gives leave-one-out errors.
    direct.py    The Gram matrix or the D×D covariance, whichever is smaller, when there are very many classes.
    lanczos.py   The covariance within a small subspace, which grows until the solution is accurate enough. It reads
                 the features batch by batch, and forms neither large matrix. It is the usual solver.

regression.py holds X, Y and w, spectrum.py a decomposition, and validation.py the images that choose the penalty.
"""
