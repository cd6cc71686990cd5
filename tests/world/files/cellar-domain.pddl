; A fuse can be mended only while a match burns, so no sequence solves it.
(define (domain cellar)
  (:requirements :typing :durative-actions :fluents)
  (:types match fuse)
  (:predicates (unused ?m - match) (light ?m - match) (mended ?f - fuse) (hands-free) (open))
  (:functions (work ?f - fuse) (wire))
  (:durative-action strike
    :parameters (?m - match)
    :duration (= ?duration 8)
    :condition (and (at start (unused ?m)) (at start (open)))
    :effect (and (at start (not (unused ?m))) (at start (light ?m)) (at end (not (light ?m)))))
  (:durative-action mend
    :parameters (?f - fuse ?m - match)
    :duration (= ?duration (work ?f))
    :condition (and (at start (hands-free)) (at start (>= (wire) 1.5)) (over all (light ?m)))
    :effect (and (at start (not (hands-free))) (at start (decrease (wire) 1.5))
                 (at end (hands-free)) (at end (mended ?f)))))
