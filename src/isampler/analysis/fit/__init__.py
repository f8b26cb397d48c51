"""The inverse problem: fugacities that give each vertex a target marginal.

With θ = ln λ and targets p, the function ln Z(θ) - p·θ is convex, and its gradient is the marginals minus p.
It has a minimum if and only if p lies in the interior of the independent set polytope. Such targets are
*feasible*.
"""
